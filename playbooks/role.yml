---
- name: Run one role alone
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _tfherd_purpose: "{{ tfherd_role }}"
  roles:
    - "tfherd.cluster.{{ tfherd_role | default('preflight') }}"
