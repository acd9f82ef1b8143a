---
- name: Check the job and the hosts
  ansible.builtin.import_tasks: ../../preflight/tasks/main.yml
  vars:
    _tfherd_needs: collect

- name: Bring the results home
  ansible.builtin.import_tasks: work.yml
  any_errors_fatal: true
  when: not _tfherd_cluster.detached | default(false)
