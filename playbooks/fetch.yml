---
- name: Bring the results home
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Check the job and the hosts
      ansible.builtin.import_role: {name: tfherd.cluster.preflight, tasks_from: work}
      vars: {_tfherd_needs: fetch}

    - name: Bring the results home
      ansible.builtin.import_role: {name: tfherd.cluster.collect, tasks_from: work}
