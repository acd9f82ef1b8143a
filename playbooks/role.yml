---
- name: Run one role alone
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  roles:
    - "tfherd.cluster.{{ tfherd_role | default('preflight') }}"
