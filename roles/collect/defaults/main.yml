---
# meta/argument_specs.yml explains them.
tfherd_job: ""
tfherd_set: []
tfherd_all: false
tfherd_events_only: false
tfherd_follow: false
tfherd_allow_failure: false
tfherd_detach: false
