---
- name: Show every GPU, and who holds it
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Check the inventory
      tfherd.cluster.on_laptop:
        step: overview.read
        with_inventory: true
        needs: gpus
      run_once: true

    - name: Ask each host
      tfherd.cluster.on_host:
        step: overview.ask_for_gpus

    - name: Print the table
      tfherd.cluster.on_laptop:
        step: overview.show_gpus
        json: "{{ tfherd_json | default(false) | bool }}"
      run_once: true
