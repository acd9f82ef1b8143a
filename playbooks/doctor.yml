---
- name: Check every host, changing no run
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _tfherd_purpose: doctor
  roles:
    - tfherd.cluster.preflight
