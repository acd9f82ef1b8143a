---
- name: Follow the run until it ends
  tfherd.cluster.on_host:
    step: watch.follow
  delegate_to: "{{ _tfherd_cluster.chief }}"
  run_once: true
