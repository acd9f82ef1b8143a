---
- name: Show the tasks as they would start, contacting no host
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _tfherd_purpose: plan
  roles:
    - tfherd.cluster.preflight
  tasks:
    - name: Print the plan
      tfherd.cluster.on_laptop:
        step: preflight.show_plan
        json: "{{ tfherd_json | bool }}"
      run_once: true
