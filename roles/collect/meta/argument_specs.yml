---
argument_specs:
  main:
    short_description: Bring the model and the logs home
    options:
      tfherd_job:
        description: The job file, relative to the current folder. By default job.yml, or else jobs/mnist.yml.
        type: path
        default: ""
      tfherd_set:
        description: Changes to the job's keys, as in [args.lr=0.1]. Give every role of a job the same.
        type: raw
        default: []
      tfherd_all:
        description: Also fetch what tasks wrote outside the chief's model_dir.
        type: bool
        default: false
      tfherd_events_only:
        description: Fetch only what TensorBoard reads.
        type: bool
        default: false
      tfherd_follow:
        description: Go on until the run ends.
        type: bool
        default: false
      tfherd_allow_failure:
        description: Only warn if the run that this playbook started did not succeed.
        type: bool
        default: false
      tfherd_detach:
        description: Neither watch nor collect a run that this playbook has started.
        type: bool
        default: false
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
      tfherd_fresh: *other
      tfherd_resume_from: *other
      tfherd_adopt: *other
      tfherd_wait: *other
      tfherd_relay: *other
