---
argument_specs:
  main:
    short_description: Check the job, the inventory and the hosts
    options:
      tfherd_job:
        description: The job file, relative to the current folder. By default job.yml, or else jobs/mnist.yml.
        type: path
        default: ""
      tfherd_set:
        description: Changes to the job's keys, as in [args.lr=0.1]. Give every role of a job the same.
        type: raw
        default: []
      tfherd_restart:
        description: Apply a change to a run that is under way.
        type: bool
        default: false
      tfherd_fresh:
        description: Start at step 0. Earlier results are kept.
        type: bool
        default: false
      tfherd_resume_from:
        description: Start from the checkpoint in this run folder.
        type: path
        default: ""
      tfherd_adopt:
        description: Go on with a run that this project started from another place.
        type: bool
        default: false
      tfherd_wait:
        description: Queue the run if its GPUs are not free. Give it to the roles runtime and configure too.
        type: bool
        default: false
      tfherd_relay:
        description: Whether hosts pass large files on to each other. One of auto, true and false.
        type: raw
        default: auto
      tfherd_detach:
        description: Neither watch nor collect a run that this playbook has started.
        type: bool
        default: false
      tfherd_json:
        description: The playbooks that have a result print it as JSON.
        type: bool
        default: false
      tfherd_task:
        description: For the playbook logs. One task, as in worker-0; by default all.
        type: str
        default: ""
      tfherd_tail:
        description: For the playbook logs. Only so many last lines; by default all, or 100 when following.
        type: int
        default: -1
      tfherd_follow:
        description: Go on until the run ends.
        type: bool
        default: false
      tfherd_events_only:
        description: Fetch only what TensorBoard reads.
        type: bool
        default: false
      tfherd_all:
        description: Also fetch what tasks wrote outside the chief's model_dir.
        type: bool
        default: false
      tfherd_allow_failure:
        description: Only warn if the run that this playbook started did not succeed.
        type: bool
        default: false
      tfherd_force:
        description: Remove the run even if it is running, or no laptop holds its results.
        type: bool
        default: false
      tfherd_runtimes:
        description: Also remove the runtimes that no other run uses.
        type: bool
        default: false
      tfherd_train:
        description: For the playbook doctor. Also train a few steps on each device, and compare with the CPU.
        type: bool
        default: false
      tfherd_checkpoint:
        description: For evaluate, predict and export. A checkpoint on the laptop, or latest; by default the best.
        type: str
        default: ""
      tfherd_split:
        description: For the playbook evaluate. By default test, or else val.
        type: str
        default: ""
      tfherd_files:
        description: For the playbook predict. Files, or folders of them.
        type: raw
        default: []
      tfherd_format:
        description: For the playbook export. Any of the formats of `tfherd export`, such as pb, tflite-int8 and onnx.
        type: raw
        default: [pb]
      tfherd_inputs:
        description: For the playbook export. The input tensors of a checkpoint from your own script.
        type: raw
        default: []
      tfherd_outputs:
        description: For the playbook export. Its output tensors.
        type: raw
        default: []
      tfherd_examples:
        description: For the playbooks export and evaluate. Real inputs for your own model, as .npy or .npz.
        type: path
        default: ""
      tfherd_decode:
        description: For the playbook export. Include a detector's decoding and suppression in its TFLite files.
        type: bool
        default: false
      tfherd_samples:
        description: For the playbook export. Examples to calibrate on, and to compare on.
        type: int
        default: 200
      tfherd_tolerance:
        description: For the playbook export. What int8 may lose of its score.
        type: float
        default: 0.05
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
        description: A host variable. The IPv4 address or name that other tasks use; by default the one that SSH reaches.
        type: raw
      tfherd_port:
        description: A host variable. The first port to try; by default 2222.
        type: raw
      tfherd_home:
        description: A host variable. The only folder written on the host; by default ~/.tfherd.
        type: raw
      tfherd_python:
        description: A host variable. An interpreter with TensorFlow, in place of the shipped runtime.
        type: raw
      tfherd_env:
        description: A host variable. More environment variables for this host's tasks. Their values are kept secret.
        type: raw
      tfherd_setup:
        description: A host variable. Shell text that runs before each task, such as `module load cuda`.
        type: raw
