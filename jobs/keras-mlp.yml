---
name: keras-mlp
code: ../examples/keras
data: sample:mnist
args:
  kind: keras
  model_fn: models:mlp
  input_fn: digits:batches
  read_fn: digits:read
  batch_size: 128
  epochs: 10
