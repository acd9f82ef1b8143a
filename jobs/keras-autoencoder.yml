---
name: keras-autoencoder
code: ../examples/keras
data: sample:mnist
args:
  kind: keras
  model_fn: models:autoencoder
  input_fn: digits:twice
  read_fn: digits:read
  batch_size: 64
  epochs: 15
