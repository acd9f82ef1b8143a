---
# First: tfherd prepare idx /usr/share/datasets/fashion-mnist data/fashion-mnist
name: fashion-mnist
data: ../data/fashion-mnist
args:
  net: mnist_cnn
  batch_size: 64
  max_steps: 2500 # 6 epochs with 2 sync workers
  decay_epochs: 5
  moving_average_decay: 0.995
  steps_to_val: 500
  save_steps: 500
