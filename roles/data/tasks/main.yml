---
- name: Send the data that changed
  tfherd.cluster.on_host:
    step: folders.ship
    kind: data
