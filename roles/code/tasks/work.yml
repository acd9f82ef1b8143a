---
- name: Send the code that changed
  tfherd.cluster.on_host:
    step: folders.ship
    kind: code
    relay: "{{ tfherd_relay }}"
