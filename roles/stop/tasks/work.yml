---
- name: Check that the whole run can be stopped
  tfherd.cluster.on_laptop:
    step: stop.check
  run_once: true

- name: Ask the keeper to end the run
  tfherd.cluster.on_host:
    step: stop.ask_keeper

- name: End whatever is left of it
  tfherd.cluster.on_host:
    step: stop.sweep

- name: Tell where it stopped
  tfherd.cluster.on_laptop:
    step: stop.conclude
  run_once: true
