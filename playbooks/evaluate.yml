---
- name: Score a checkpoint on the test set
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _tfherd_purpose: evaluate
  roles:
    - tfherd.cluster.preflight
  tasks:
    - name: Test it on the chief's host, and bring the results home
      tfherd.cluster.on_host:
        step: evaluate.evaluate
        checkpoint: "{{ tfherd_checkpoint }}"
        split: "{{ tfherd_split }}"
        json: "{{ tfherd_json | bool }}"
      delegate_to: "{{ _tfherd_cluster.chief }}"
      run_once: true
