---
- name: Try a checkpoint on new files
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Check the job and the hosts
      ansible.builtin.import_role: {name: tfherd.cluster.preflight, tasks_from: work}
      vars: {_tfherd_needs: predict}

    - name: Try it on the chief's host, and bring the results home
      tfherd.cluster.on_host:
        step: predict.predict
        checkpoint: "{{ tfherd_checkpoint }}"
        files: "{{ [tfherd_files] | flatten }}"
        json: "{{ tfherd_json | bool }}"
      delegate_to: "{{ _tfherd_found.chief }}"
      run_once: true
