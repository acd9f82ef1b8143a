---
- name: Check the job and the inventory
  tfherd.cluster.on_laptop:
    step: preflight.read
    with_inventory: true
    job: "{{ tfherd_job }}"
    set: "{{ [tfherd_set] | flatten }}"
    purpose: "{{ _tfherd_purpose | default('roles') }}"
  run_once: true
  tags: [always, preflight]

- name: Check the hosts
  tags: [always, preflight]
  when: _tfherd_purpose | default('roles') != 'plan'
  block:
    - name: Look at each host
      tfherd.cluster.on_host:
        step: preflight.probe

    - name: Look at the hosts that --limit leaves out, since the plan is for the whole cluster
      tfherd.cluster.on_host:
        step: preflight.probe
      delegate_to: "{{ item }}"
      loop: "{{ groups['all'] | difference(ansible_play_hosts_all) }}"
      run_once: true

    - name: Report all problems at once
      tfherd.cluster.on_laptop:
        step: preflight.judge
        restart: "{{ tfherd_restart | bool }}"
        fresh: "{{ tfherd_fresh | bool }}"
      run_once: true
