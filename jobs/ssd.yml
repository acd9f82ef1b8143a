---
# Generated shapes. For your own: tfherd prepare voc YOUR_VOC_TREE data/boxes, and data: ../data/boxes
name: ssd
data: sample:shapes
args:
  kind: ssd
  net: ssd_light # or ssd300, on GPUs
  batch_size: 16
  lr: 0.003
  epochs: 25
  decay_epochs: 20
