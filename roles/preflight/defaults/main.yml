---
# Every role depends on this one and shares these. Host variables are in docs/reference.md.
tfherd_job: jobs/mnist.yml # relative to the current folder
tfherd_set: [] # as in ["args.lr=0.1"]
tfherd_restart: false
tfherd_fresh: false
tfherd_detach: false
tfherd_json: false
