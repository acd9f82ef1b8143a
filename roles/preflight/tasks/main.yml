---
- name: Check the job and the inventory
  tfherd.cluster.on_laptop:
    step: preflight.read
    with_inventory: true
    job: "{{ tfherd_job }}"
    set: "{{ [tfherd_set] | flatten }}"
    resume_from: "{{ tfherd_resume_from }}"
    purpose: "{{ _tfherd_purpose | default('roles') }}"
    run_tags: "{{ ansible_run_tags }}"
    skip_tags: "{{ ansible_skip_tags }}"
  run_once: true
  register: _tfherd_cluster
  tags: [always, preflight]

- name: Check the hosts
  tags: [always, preflight]
  when: _tfherd_purpose | default('roles') != 'plan'
  block:
    - name: Look at each host
      tfherd.cluster.on_host:
        step: preflight.probe
        fresh: "{{ tfherd_fresh | bool }}"

    - name: Look at the hosts that --limit leaves out but the work depends on
      tfherd.cluster.on_host:
        step: preflight.probe
      delegate_to: "{{ item }}"
      loop: "{{ _tfherd_cluster.also_needed }}"
      run_once: true

    - name: Check what was found
      tfherd.cluster.on_laptop:
        step: doctor.examine
        restart: "{{ tfherd_restart | bool }}"
        fresh: "{{ tfherd_fresh | bool }}"
        adopt: "{{ tfherd_adopt | bool }}"
      run_once: true
      register: _tfherd_next

    - name: Check that the hosts reach each other
      ansible.builtin.include_tasks:
        file: network.yml
        apply:
          tags: [always, preflight]
      when: _tfherd_next.test_network

    - name: Report all problems at once
      tfherd.cluster.on_laptop:
        step: doctor.judge
        json: "{{ tfherd_json | bool }}"
      run_once: true

    - name: Be the only deploy or clean of this run
      tfherd.cluster.on_host:
        step: lock.acquire
      delegate_to: "{{ _tfherd_cluster.chief }}"
      run_once: true
      when: _tfherd_next.locks
