---
- name: Check the job and the hosts
  ansible.builtin.import_tasks: ../../preflight/tasks/main.yml
  vars:
    _tfherd_needs: runtime

- name: Ship the runtime
  ansible.builtin.import_tasks: work.yml
  any_errors_fatal: true
