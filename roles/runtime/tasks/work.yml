---
- name: Build the layers that a host lacks
  tfherd.cluster.on_laptop:
    step: runtime.build
  run_once: true

- name: Send, verify and unpack them
  tfherd.cluster.on_host:
    step: runtime.ship
    relay: "{{ tfherd_relay }}"
