---
- name: Look for files that collecting leaves behind
  tfherd.cluster.on_host:
    step: clean.look

- name: Refuse to delete results that were never collected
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
