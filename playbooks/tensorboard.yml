---
- name: Keep fetching event files, for the TensorBoard that the tfherd command serves
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    tfherd_events_only: true
    tfherd_follow: true
  tasks:
    - name: Check the job and the hosts
      ansible.builtin.import_role: {name: tfherd.cluster.preflight, tasks_from: work}
      vars: {_tfherd_needs: tensorboard}

    - name: Bring the results home
      ansible.builtin.import_role: {name: tfherd.cluster.collect, tasks_from: work}
