---
- name: Remove the run from the hosts
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _tfherd_purpose: clean
  roles:
    - tfherd.cluster.clean
