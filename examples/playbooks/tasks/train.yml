---
# One job of best.yml.
- name: Deploy the job
  ansible.builtin.include_role:
    name: "tfherd.cluster.{{ role }}"
  loop: [runtime, code, data, configure, start, watch, collect]
  loop_control:
    loop_var: role
  vars:
    tfherd_set: "{{ common + ['name=' ~ run, 'args.optimizer=' ~ optimizer.name, 'args.lr=' ~ optimizer.lr] }}"
    tfherd_allow_failure: true
    run: "{{ experiment }}-{{ optimizer.name }}"

- name: Note its score
  ansible.builtin.set_fact:
    finished: "{{ finished + [outcome] }}"
  vars:
    outcome:
      name: "{{ tfherd_run.name }}"
      accuracy: "{{ tfherd_run.metrics.val_accuracy }}"
      chief: "{{ tfherd_plan.chief }}"
      results: "{{ tfherd_results }}"
  when: tfherd_run.state == 'succeeded'
