---
- name: Send the data that changed
  tfherd.cluster.on_host:
    step: folders.ship
    kind: data
    relay: "{{ tfherd_relay }}"

- name: Send the chief the checkpoint to fine-tune or resume from
  tfherd.cluster.on_host:
    step: folders.ship_weights
  delegate_to: "{{ _tfherd_found.chief }}"
  run_once: true
  when:
    - _tfherd_cluster.has_weights or _tfherd_found.resumes_a_spare | default(false)
    - _tfherd_found.chief in ansible_play_hosts_all
