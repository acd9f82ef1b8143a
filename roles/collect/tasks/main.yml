---
- name: Move another run's results aside
  tfherd.cluster.on_laptop:
    step: collect.prepare
  run_once: true

- name: Fetch the model and the logs
  tfherd.cluster.on_host:
    step: collect.fetch

- name: Write run.json and tell how the run went
  tfherd.cluster.on_laptop:
    step: collect.conclude
  run_once: true
