---
# First: tfherd prepare images YOUR_CLASS_FOLDERS data/images --size 256
name: images
data: ../data/images
args:
  net: mobilenetv2 # or squeezenet, mobilenet, resnet50, resnet101, resnet152, resnet200
  crop_size: 224
  flip: true
  batch_size: 32
  optimizer: momentum
  lr: 0.02
  decay_epochs: 30
  weight_decay: 0.0001
  max_steps: 10000
  steps_to_val: 500
  save_steps: 500
  # finetune: ../runs/an-earlier-run
