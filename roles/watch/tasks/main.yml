---
- name: Follow the run until it ends
  tfherd.cluster.on_host:
    step: watch.follow
