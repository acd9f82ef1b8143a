---
- name: Look for results that no laptop holds
  tfherd.cluster.on_host:
    step: clean.look
    force: "{{ tfherd_force | bool }}"

- name: Refuse to delete them
  tfherd.cluster.on_laptop:
    step: clean.check
    force: "{{ tfherd_force | bool }}"
  run_once: true

- name: Remove the run
  tfherd.cluster.on_host:
    step: clean.remove
    runtimes: "{{ tfherd_runtimes | bool }}"

- name: Tell what is kept
  tfherd.cluster.on_laptop:
    step: clean.conclude
  run_once: true
