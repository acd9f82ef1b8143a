---
# meta/argument_specs.yml explains them.
tfherd_job: ""
tfherd_set: []
tfherd_fresh: false
tfherd_resume_from: ""
