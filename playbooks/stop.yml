---
- name: End the run
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _tfherd_purpose: stop
  roles:
    - tfherd.cluster.stop
