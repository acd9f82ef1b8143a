---
# Generated sentences. For your own: tfherd prepare text YOUR.csv data/text, and data: ../data/text
name: textcnn
data: sample:reviews
args:
  kind: estimator
  filter_widths: [3, 4, 5]
  batch_size: 64
  max_steps: 400
