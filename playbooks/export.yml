---
- name: Export a checkpoint
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _tfherd_purpose: export
  roles:
    - tfherd.cluster.preflight
  tasks:
    - name: Write and check each format on the chief's host, and bring the files home
      tfherd.cluster.on_host:
        step: export.export
        checkpoint: "{{ tfherd_checkpoint }}"
        formats: "{{ [tfherd_format] | flatten }}"
        inputs: "{{ [tfherd_inputs] | flatten }}"
        outputs: "{{ [tfherd_outputs] | flatten }}"
        examples: "{{ tfherd_examples }}"
        samples: "{{ tfherd_samples }}"
        tolerance: "{{ tfherd_tolerance }}"
        json: "{{ tfherd_json | bool }}"
      delegate_to: "{{ _tfherd_cluster.chief }}"
      run_once: true
