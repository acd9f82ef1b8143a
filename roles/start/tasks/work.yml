---
- name: Decide whether to start, resume or attach
  tfherd.cluster.on_laptop:
    step: start.prepare
    restart: "{{ tfherd_restart | bool }}"
    fresh: "{{ tfherd_fresh | bool }}"
  run_once: true
  register: _tfherd_next

- name: Check the network, if preflight could not do so in full
  ansible.builtin.include_tasks: network.yml
  when: _tfherd_next.test_network

- name: Stop the run that this one replaces
  tfherd.cluster.on_host:
    step: start.stop_earlier

- name: Bring up the hosts
  ansible.builtin.import_tasks: bring_up.yml

- name: Start the keeper, which starts the tasks in order
  tfherd.cluster.on_host:
    step: start.start_keeper
  delegate_to: "{{ _tfherd_found.keeper }}"
  run_once: true
