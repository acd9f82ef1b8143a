---
# Every role ends with this, and its steps only note a failure. If a run_once task failed by itself,
# Ansible would take just one host through the user's `rescue`, and drop the others from the play.
- name: Fail on every host, if a step has failed
  tfherd.cluster.on_laptop:
    step: preflight.conclude
