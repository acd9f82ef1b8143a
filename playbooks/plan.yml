---
- name: Show the tasks as they would start, contacting no host
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Check the job and the hosts
      ansible.builtin.import_role: {name: tfherd.cluster.preflight, tasks_from: work}
      vars: {_tfherd_needs: plan}

    - name: Print the plan
      tfherd.cluster.on_laptop:
        step: preflight.show_plan
        json: "{{ tfherd_json | bool }}"
      run_once: true
