---
# Every role depends on this one and shares these. docs/reference.md explains them, and the host variables.
tfherd_job: "" # relative to the current folder; by default job.yml, or else jobs/mnist.yml
tfherd_set: [] # as in ["args.lr=0.1"]
tfherd_restart: false
tfherd_fresh: false
tfherd_resume_from: ""
tfherd_adopt: false
tfherd_relay: auto
tfherd_detach: false
tfherd_json: false
tfherd_task: "" # all
tfherd_tail: -1 # all lines, or the last 100 when following
tfherd_follow: false
tfherd_events_only: false
tfherd_all: false
tfherd_force: false
tfherd_runtimes: false
tfherd_checkpoint: "" # the best
tfherd_split: "" # test, or else val
tfherd_files: []
tfherd_format: [pb]
tfherd_inputs: [] # of a checkpoint from your own script
tfherd_outputs: []
tfherd_examples: ""
tfherd_samples: 200
tfherd_tolerance: 0.05
