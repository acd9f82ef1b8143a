---
- name: Follow the run until it ends
  tfherd.cluster.on_host:
    step: watch.follow
  delegate_to: "{{ _tfherd_found.keeper }}"
  run_once: true
