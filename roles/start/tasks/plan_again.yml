---
- name: Give up what was claimed, and look at each host again
  tfherd.cluster.on_host:
    step: start.withdraw

- name: Write the launch scripts again
  tfherd.cluster.on_host:
    step: configure.stage

- name: Bring up the hosts again
  ansible.builtin.import_tasks: bring_up.yml
