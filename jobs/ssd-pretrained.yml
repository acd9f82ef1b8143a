---
# Generated shapes. For your own: tfherd prepare voc YOUR_VOC_TREE data/boxes --size 320
# and write data: ../data/boxes
name: ssd-pretrained
data: sample:shapes
args:
  kind: ssd
  net: ssd_mobilenetv2
  pretrained: true
  freeze: backbone
  freeze_epochs: 2
  batch_size: 4
  lr: 0.003
  warmup_steps: 25
  cosine_decay: true
  epochs: 36
  steps_to_val: 200
  best_by: mAP
