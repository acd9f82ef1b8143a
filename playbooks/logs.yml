---
- name: Print the tasks' output
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Check the job and the hosts
      ansible.builtin.import_role: {name: tfherd.cluster.preflight, tasks_from: work}
      vars: {_tfherd_needs: logs}

    - name: Choose the tasks
      tfherd.cluster.on_laptop:
        step: logs.choose
        task: "{{ tfherd_task }}"
      run_once: true

    - name: Read their logs
      tfherd.cluster.on_host:
        step: logs.read
        tail: "{{ tfherd_tail | int }}"
        follow: "{{ tfherd_follow | bool }}"

    - name: Print them
      tfherd.cluster.on_laptop:
        step: logs.show
      run_once: true

    - name: Print what comes, until the run ends
      tfherd.cluster.on_host:
        step: logs.follow
      when: tfherd_follow | bool

    - name: Print what came where the run landed last
      tfherd.cluster.on_host:
        step: logs.finish
      when: tfherd_follow | bool
