---
# Every role and playbook begins with these. tfherd/_context/needs.py says what each needs of them.
- name: Check the job and the inventory
  tfherd.cluster.on_laptop:
    step: preflight.read
    with_inventory: true
    job: "{{ tfherd_job }}"
    set: "{{ [tfherd_set] | flatten }}"
    resume_from: "{{ tfherd_resume_from | default(omit) }}"
    detach: "{{ tfherd_detach | default(false) | bool }}"
    wait: "{{ tfherd_wait | default(false) | bool }}"
    checkpoint: "{{ tfherd_checkpoint | default(omit) }}"
    needs: "{{ _tfherd_needs | default('preflight') }}"
    set_by_the_command: "{{ _tfherd_set | default(omit) }}"
    limit: "{{ ansible_limit | default(omit) }}"
    run_tags: "{{ ansible_run_tags }}"
    skip_tags: "{{ ansible_skip_tags }}"
  run_once: true
  register: _tfherd_cluster

- name: Look at each host
  tfherd.cluster.on_host:
    step: preflight.probe
    fresh: "{{ tfherd_fresh | default(false) | bool }}"

- name: Look at the hosts that --limit leaves out but the work depends on
  tfherd.cluster.on_host:
    step: preflight.probe
  delegate_to: "{{ _tfherd_host }}"
  loop: "{{ _tfherd_cluster.also_needed | default([]) }}"
  loop_control:
    loop_var: _tfherd_host
  run_once: true

- name: Find the job that a name stands for, or a sweep's best trial
  tfherd.cluster.on_laptop:
    step: naming.resolve
    set: "{{ [tfherd_set] | flatten }}"
    task: "{{ tfherd_task | default('') }}"
    checkpoint: "{{ tfherd_checkpoint | default('') }}"
  run_once: true
  register: _tfherd_named
  when: _tfherd_cluster.resolves | default(false)

- name: Look at each host for that
  tfherd.cluster.on_host:
    step: preflight.probe
  when: _tfherd_named.again | default(false)

- name: Check what was found
  tfherd.cluster.on_laptop:
    step: doctor.examine
    restart: "{{ tfherd_restart | default(false) | bool }}"
    fresh: "{{ tfherd_fresh | default(false) | bool }}"
    adopt: "{{ tfherd_adopt | default(false) | bool }}"
  run_once: true
  register: _tfherd_found

- name: Go on from the spare, if the chief's host is gone
  ansible.builtin.include_tasks: ../../preflight/tasks/spare.yml
  when: _tfherd_found.spare_on | default('') != ''

- name: Check that the hosts reach each other
  ansible.builtin.include_tasks: ../../preflight/tasks/network.yml
  when: _tfherd_found.test_network

- name: Report all problems at once
  tfherd.cluster.on_laptop:
    step: doctor.judge
    json: "{{ tfherd_json | default(false) | bool }}"
  run_once: true

- name: Be the only deploy or clean of this run
  tfherd.cluster.on_host:
    step: lock.acquire
  delegate_to: "{{ _tfherd_found.keeper }}"
  run_once: true
  when: _tfherd_found.locks
