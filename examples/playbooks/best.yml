---
# Train a job with two optimizers, and publish the better model on the chief's host.
#   tfherd deploy jobs/mnist.yml -i hosts.ini --playbook examples/playbooks/best.yml
- name: Train two jobs, and publish the better model
  hosts: ps:workers
  gather_facts: false # the hosts may have no Python yet
  any_errors_fatal: true
  vars:
    experiment: optimizers
    optimizers: {adam: 0.001, momentum: 0.02} # each with its learning rate
    published: "~/published/{{ experiment }}"
  tasks:
    - name: Ship the runtime, whose Python also runs Ansible's own modules
      ansible.builtin.import_role:
        name: tfherd.cluster.runtime

    - name: Prepare a folder on each host
      ansible.builtin.file:
        path: "{{ published }}"
        state: directory
        mode: "0755"

    - name: Keep what --set says for both jobs
      ansible.builtin.set_fact:
        common: "{{ [tfherd_set] | flatten }}"
        finished: []

    - name: Train with each optimizer
      ansible.builtin.include_tasks: tasks/train.yml
      loop: "{{ optimizers | dict2items('name', 'lr') }}"
      loop_control:
        loop_var: optimizer

    - name: Insist on a model
      ansible.builtin.assert:
        that: finished | length > 0
        fail_msg: Neither job succeeded.
        quiet: true
      run_once: true

    - name: Choose the better one
      ansible.builtin.set_fact:
        best: "{{ finished | max(attribute='accuracy') }}"

    - name: Publish its best checkpoint
      ansible.builtin.copy:
        src: "{{ best.results }}/model/best/"
        dest: "{{ published }}/{{ best.name }}/"
        mode: "0644"
        directory_mode: "0755"
      when: inventory_hostname == best.chief

    - name: Say on each host where it is
      ansible.builtin.template:
        src: README.txt.j2
        dest: "{{ published }}/README.txt"
        mode: "0644"

    - name: Tell the user
      ansible.builtin.debug:
        msg: "{{ best.name }} is in {{ published }}/ on {{ best.chief }}"
      run_once: true
