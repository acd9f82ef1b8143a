---
- name: Choose what to fetch
  tfherd.cluster.on_laptop:
    step: collect.prepare
    events_only: "{{ tfherd_events_only | bool }}"
    all: "{{ tfherd_all | bool }}"
  run_once: true
  register: _tfherd_collecting

- name: Fetch the model and the logs
  tfherd.cluster.on_host:
    step: collect.fetch

- name: Go on fetching
  when: tfherd_follow | bool
  block:
    - name: Fetch from the chief until the run ends
      tfherd.cluster.on_host:
        step: collect.follow
      delegate_to: "{{ _tfherd_found.chief }}"
      run_once: true
      when: not _tfherd_collecting.on_all_hosts | default(false)

    - name: Fetch from wherever the run lands, until it ends
      tfherd.cluster.on_host:
        step: collect.follow
      when: _tfherd_collecting.on_all_hosts | default(false)

    - name: Fetch the rest
      tfherd.cluster.on_host:
        step: collect.fetch

- name: Fetch the rest of the trials that have several hosts
  tfherd.cluster.on_host:
    step: collect.fetch_rest_of_trials

- name: Tell what came, what did not, and how the run went
  tfherd.cluster.on_laptop:
    step: collect.conclude
    allow_failure: "{{ tfherd_allow_failure | bool }}"
  run_once: true
