---
# meta/argument_specs.yml explains them. The playbooks share these.
tfherd_job: ""
tfherd_set: []
tfherd_restart: false
tfherd_fresh: false
tfherd_resume_from: ""
tfherd_adopt: false
tfherd_relay: auto
tfherd_detach: false
tfherd_json: false
tfherd_task: ""
tfherd_tail: -1
tfherd_follow: false
tfherd_events_only: false
tfherd_all: false
tfherd_allow_failure: false
tfherd_force: false
tfherd_runtimes: false
tfherd_checkpoint: ""
tfherd_split: ""
tfherd_files: []
tfherd_format: [pb]
tfherd_inputs: []
tfherd_outputs: []
tfherd_examples: ""
tfherd_samples: 200
tfherd_tolerance: 0.05
