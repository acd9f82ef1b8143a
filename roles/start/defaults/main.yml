---
# meta/argument_specs.yml explains them.
tfherd_job: ""
tfherd_set: []
tfherd_restart: false
tfherd_fresh: false
tfherd_resume_from: ""
tfherd_adopt: false
tfherd_wait: false
