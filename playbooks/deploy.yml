---
# A role's main.yml makes preflight's checks before its own work.yml. Here they are made once, for all.
- name: Train a job on the cluster and bring the results home
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Check the job and the hosts
      ansible.builtin.import_role: {name: tfherd.cluster.preflight, tasks_from: work}
      vars: {_tfherd_needs: deploy}
      tags: [always, preflight]

    - name: Ship the runtime
      ansible.builtin.import_role: {name: tfherd.cluster.runtime, tasks_from: work}
      tags: runtime

    - name: Ship the code
      ansible.builtin.import_role: {name: tfherd.cluster.code, tasks_from: work}
      tags: code

    - name: Ship the data
      ansible.builtin.import_role: {name: tfherd.cluster.data, tasks_from: work}
      tags: data

    - name: Write the launch scripts
      ansible.builtin.import_role: {name: tfherd.cluster.configure, tasks_from: work}
      tags: configure

    - name: Start the run
      ansible.builtin.import_role: {name: tfherd.cluster.start, tasks_from: work}
      tags: start

    - name: Follow the run
      ansible.builtin.import_role: {name: tfherd.cluster.watch, tasks_from: work}
      tags: watch
      when: not tfherd_detach | bool

    - name: Bring the results home
      ansible.builtin.import_role: {name: tfherd.cluster.collect, tasks_from: work}
      tags: collect
      when: not tfherd_detach | bool

    # By name only: a tag that this playbook is imported with would undo `never`.
    - name: End the run
      ansible.builtin.import_role: {name: tfherd.cluster.stop, tasks_from: work}
      tags: [never, stop]
      when: ansible_run_tags is contains 'stop'

    - name: Remove the run
      ansible.builtin.import_role: {name: tfherd.cluster.clean, tasks_from: work}
      tags: [never, clean]
      when: ansible_run_tags is contains 'clean'
