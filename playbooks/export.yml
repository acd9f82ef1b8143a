---
- name: Export a checkpoint
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Check the job and the hosts
      ansible.builtin.import_role: {name: tfherd.cluster.preflight, tasks_from: work}
      vars: {_tfherd_needs: export}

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
        decode: "{{ tfherd_decode | bool }}"
        json: "{{ tfherd_json | bool }}"
      delegate_to: "{{ _tfherd_found.chief }}"
      run_once: true
