---
- name: Write a launch script for each task
  tfherd.cluster.on_host:
    step: configure.stage
