---
- name: Fetch the spare
  tfherd.cluster.on_host:
    step: spares.fetch_to_resume
  delegate_to: "{{ _tfherd_found.spare_on }}"
  run_once: true

- name: Check what was found, with the spare to resume from
  tfherd.cluster.on_laptop:
    step: doctor.examine
    restart: "{{ tfherd_restart | default(false) | bool }}"
    adopt: "{{ tfherd_adopt | default(false) | bool }}"
  run_once: true
  register: _tfherd_found
