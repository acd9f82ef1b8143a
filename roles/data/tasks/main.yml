---
- name: Send the data that changed
  tfherd.cluster.on_host:
    step: folders.ship
    kind: data

- name: Send the chief the checkpoint to fine-tune
  tfherd.cluster.on_host:
    step: folders.ship_weights
  when: _tfherd_cluster.finetunes and inventory_hostname == _tfherd_cluster.chief
