---
- name: Listen where the tasks will
  tfherd.cluster.on_host:
    step: network.listen

- name: Knock on every port
  tfherd.cluster.on_host:
    step: network.knock

- name: Stop listening
  tfherd.cluster.on_host:
    step: network.hang_up
