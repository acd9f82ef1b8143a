---
- name: Send the data that changed
  tfherd.cluster.on_host:
    step: folders.ship
    kind: data
    relay: "{{ tfherd_relay }}"

- name: Send the chief the checkpoint to fine-tune or resume from
  tfherd.cluster.on_host:
    step: folders.ship_weights
  when: _tfherd_cluster.has_weights and inventory_hostname == _tfherd_cluster.chief
