---
- name: Run the role watch
  vars: {_tfherd_needs: watch, _tfherd_fails_last: true}
  any_errors_fatal: true
  block:
    - name: Check the job and the hosts
      ansible.builtin.import_tasks: ../../preflight/tasks/work.yml

    - name: Follow the run
      ansible.builtin.import_tasks: work.yml
      when: not _tfherd_cluster.detached | default(false)

- name: Conclude
  ansible.builtin.import_tasks: ../../preflight/tasks/conclude.yml
