---
- name: Check the job and the hosts
  ansible.builtin.import_tasks: work.yml
  vars: {_tfherd_fails_last: true}
  any_errors_fatal: true

- name: Conclude
  ansible.builtin.import_tasks: conclude.yml
