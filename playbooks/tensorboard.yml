---
- name: Keep fetching event files, for the TensorBoard that the tfherd command serves
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _tfherd_purpose: tensorboard
    tfherd_events_only: true
    tfherd_follow: true
  roles:
    - tfherd.cluster.collect
