---
- name: Freeze the plan and bring up supervisord
  tfherd.cluster.on_host:
    step: start.bring_up

- name: See whether another job took a port or GPU first
  tfherd.cluster.on_laptop:
    step: start.review
  run_once: true
  register: _tfherd_next

- name: If so, plan again
  ansible.builtin.include_tasks: plan_again.yml
  when: _tfherd_next.again
