---
- name: Decide whether to start, resume or attach
  tfherd.cluster.on_laptop:
    step: start.prepare
    restart: "{{ tfherd_restart | bool }}"
    fresh: "{{ tfherd_fresh | bool }}"
  run_once: true

- name: Stop the run that this one replaces
  tfherd.cluster.on_host:
    step: start.stop_earlier

- name: Freeze the plan and bring up supervisord
  tfherd.cluster.on_host:
    step: start.bring_up

- name: Start the keeper, which starts the tasks in order
  tfherd.cluster.on_host:
    step: start.start_keeper
