---
- name: Find the way to a task's folder, for the shell that the tfherd command opens
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  tasks:
    - name: Check the job and the hosts
      ansible.builtin.import_role: {name: tfherd.cluster.preflight, tasks_from: work}
      vars: {_tfherd_needs: shell}

    - name: Choose the task
      tfherd.cluster.on_laptop:
        step: shell.choose
        task: "{{ tfherd_task }}"
      run_once: true

    - name: Note how its host is reached
      tfherd.cluster.on_host:
        step: shell.note_session
