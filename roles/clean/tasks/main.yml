---
- name: Run the role clean
  vars: {_tfherd_needs: clean, _tfherd_fails_last: true}
  any_errors_fatal: true
  block:
    - name: Check the job and the hosts
      ansible.builtin.import_tasks: ../../preflight/tasks/work.yml

    - name: Remove the run
      ansible.builtin.import_tasks: work.yml

- name: Conclude
  ansible.builtin.import_tasks: ../../preflight/tasks/conclude.yml
