---
# Short enough for a CPU. With GPUs: remove the last two lines, and add gpus_per_worker.
name: keras-xception
code: ../examples/keras
data: sample:mnist
args:
  kind: keras
  model_fn: models:xception
  input_fn: digits:batches
  read_fn: digits:read
  # finetune: xception_weights_tf_dim_ordering_tf_kernels.h5
  batch_size: 8
  epochs: 3
  epoch_batches: 20
  val_batches: 20
