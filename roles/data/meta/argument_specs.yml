---
argument_specs:
  main:
    short_description: Ship the job's data, and any checkpoint to start from
    options:
      tfherd_job:
        description: The job file, relative to the current folder. By default job.yml, or else jobs/mnist.yml.
        type: path
        default: ""
      tfherd_set:
        description: Changes to the job's keys, as in [args.lr=0.1]. Give every role of a job the same.
        type: raw
        default: []
      tfherd_relay:
        description: Whether hosts pass large files on to each other. One of auto, true and false.
        type: raw
        default: auto
      tfherd_fresh:
        description: Start at step 0. Earlier results are kept.
        type: bool
        default: false
      tfherd_resume_from:
        description: Start from the checkpoint in this run folder.
        type: path
        default: ""
      tfherd_workers: &host {description: A host variable. The role preflight explains it., type: raw}
      tfherd_gpus: *host
      tfherd_share_gpus: *host
      tfherd_address: *host
      tfherd_port: *host
      tfherd_home: *host
      tfherd_python: *host
      tfherd_env: *host
      tfherd_setup: *host
      tfherd_restart: &other {description: For another role of a deploy. It may be given to all alike., type: raw}
      tfherd_adopt: *other
      tfherd_wait: *other
      tfherd_detach: *other
