---
- name: Score a checkpoint on the test set
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Check the job and the hosts
      ansible.builtin.import_role: {name: tfherd.cluster.preflight, tasks_from: work}
      vars: {_tfherd_needs: evaluate}

    - name: Test it on the chief's host, and bring the results home
      tfherd.cluster.on_host:
        step: evaluate.evaluate
        checkpoint: "{{ tfherd_checkpoint }}"
        split: "{{ tfherd_split }}"
        examples: "{{ tfherd_examples }}"
        json: "{{ tfherd_json | bool }}"
      delegate_to: "{{ _tfherd_found.chief }}"
      run_once: true
