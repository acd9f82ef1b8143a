---
dependencies:
  - role: tfherd.cluster.preflight
