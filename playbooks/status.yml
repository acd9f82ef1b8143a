---
- name: Show where the run stands
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Check the job and the hosts
      ansible.builtin.import_role: {name: tfherd.cluster.preflight, tasks_from: work}
      vars: {_tfherd_needs: status}

    - name: Print the status
      tfherd.cluster.on_laptop:
        step: watch.show_status
        json: "{{ tfherd_json | bool }}"
      run_once: true
