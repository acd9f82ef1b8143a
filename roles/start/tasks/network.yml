---
- name: Check that the hosts reach each other
  ansible.builtin.import_tasks: ../../preflight/tasks/network.yml

- name: Report the ports that are out of reach
  tfherd.cluster.on_laptop:
    step: network.judge
  run_once: true
