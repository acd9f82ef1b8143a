---
- name: Follow the run until it ends
  tfherd.cluster.on_host:
    step: watch.follow
  delegate_to: "{{ _tfherd_found.keeper }}"
  run_once: true

- name: See where the run has landed
  when: _tfherd_found.may_be_anywhere | default(false)
  block:
    - name: Look at each host again
      tfherd.cluster.on_host:
        step: watch.look_everywhere

    - name: Find the run
      tfherd.cluster.on_laptop:
        step: watch.locate
      run_once: true
