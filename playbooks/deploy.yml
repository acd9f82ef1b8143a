---
- name: Train a job on the cluster and bring the results home
  hosts: all
  gather_facts: false
  strategy: linear
  any_errors_fatal: true
  vars:
    _tfherd_purpose: deploy
  roles:
    - {role: tfherd.cluster.preflight}
    - {role: tfherd.cluster.runtime, tags: runtime}
    - {role: tfherd.cluster.code, tags: code}
    - {role: tfherd.cluster.data, tags: data}
    - {role: tfherd.cluster.configure, tags: configure}
    - {role: tfherd.cluster.start, tags: start}
    - {role: tfherd.cluster.watch, tags: watch, when: not tfherd_detach | bool}
    - {role: tfherd.cluster.collect, tags: collect, when: not tfherd_detach | bool}
    - {role: tfherd.cluster.stop, tags: [never, stop]}
    - {role: tfherd.cluster.clean, tags: [never, clean]}
