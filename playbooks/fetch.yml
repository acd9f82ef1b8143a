---
- name: Bring the results home
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _tfherd_purpose: fetch
  roles:
    - tfherd.cluster.collect
