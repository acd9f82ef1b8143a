---
argument_specs:
  main:
    short_description: Write a launch script for each task
    options:
      tfherd_job:
        description: The job file, relative to the current folder. By default job.yml, or else jobs/mnist.yml.
        type: path
        default: ""
      tfherd_set:
        description: Changes to the job's keys, as in [args.lr=0.1]. Give every role of a job the same.
        type: raw
        default: []
      tfherd_fresh:
        description: Start at step 0. Earlier results are kept.
        type: bool
        default: false
      tfherd_resume_from:
        description: Start from the checkpoint in this run folder.
        type: path
        default: ""
      tfherd_workers:
        description: A host variable. Worker tasks on this host; by default 1.
        type: raw
      tfherd_gpus:
        description: A host variable. Write auto (the default), none, or ids as nvidia-smi gives them.
        type: raw
      tfherd_share_gpus:
        description: A host variable. Take GPUs even if they are in use.
        type: raw
      tfherd_address:
        description: A host variable. The IPv4 address or name that other tasks use.
        type: raw
      tfherd_port:
        description: A host variable. The first port to try; by default 2222.
        type: raw
      tfherd_home:
        description: A host variable. The only folder written on the host; by default ~/.tfherd.
        type: raw
      tfherd_python:
        description: A host variable. An interpreter with TensorFlow, in place of the runtime.
        type: raw
      tfherd_env:
        description: A host variable. Secret environment variables for this host's tasks.
        type: raw
      tfherd_setup:
        description: A host variable. Shell text that runs before each task, such as `module load cuda`.
        type: raw
      tfherd_restart: &other {description: For another role of a deploy. It may be given to all alike., type: raw}
      tfherd_adopt: *other
      tfherd_wait: *other
      tfherd_relay: *other
      tfherd_detach: *other
