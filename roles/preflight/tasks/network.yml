---
- name: Listen where the tasks will
  tfherd.cluster.on_host:
    step: network.listen

- name: Connect to every port
  tfherd.cluster.on_host:
    step: network.connect

- name: Stop listening
  tfherd.cluster.on_host:
    step: network.hang_up
