---
# A small CNN on 5,000 real MNIST digits: 4,000 to train on and 1,000 to validate.
name: mnist
data: sample:mnist
args:
  net: mnist_cnn
  issync: true
  max_steps: 250
  batch_size: 32
  steps_to_val: 50
