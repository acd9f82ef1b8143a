---
- name: Show where the run stands
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _tfherd_purpose: status
  roles:
    - tfherd.cluster.preflight
  tasks:
    - name: Print the status
      tfherd.cluster.on_laptop:
        step: watch.show_status
        json: "{{ tfherd_json | bool }}"
      run_once: true
