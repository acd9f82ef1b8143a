---
- name: Wait until the run has ended, and fail unless it succeeded
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Check the job and the hosts
      ansible.builtin.import_role: {name: tfherd.cluster.preflight, tasks_from: work}
      vars: {_tfherd_needs: wait}

    - name: Follow the run
      ansible.builtin.import_role: {name: tfherd.cluster.watch, tasks_from: work}

    - name: Fail unless it succeeded
      tfherd.cluster.on_laptop:
        step: wait.conclude
      run_once: true
