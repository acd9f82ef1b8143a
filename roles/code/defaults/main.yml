---
# meta/argument_specs.yml explains them.
tfherd_job: ""
tfherd_set: []
tfherd_relay: auto
