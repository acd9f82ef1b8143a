---
- name: Run the role configure
  vars: {_tfherd_needs: configure, _tfherd_fails_last: true}
  any_errors_fatal: true
  block:
    - name: Check the job and the hosts
      ansible.builtin.import_tasks: ../../preflight/tasks/work.yml

    - name: Write the launch scripts
      ansible.builtin.import_tasks: work.yml

- name: Conclude
  ansible.builtin.import_tasks: ../../preflight/tasks/conclude.yml
