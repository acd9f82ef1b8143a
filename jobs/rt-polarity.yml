---
# First: tfherd prepare text YOUR_RT_POLARITY data/rt-polarity --val 0.05 --min-count 1
name: rt-polarity
data: ../data/rt-polarity
args:
  kind: estimator
  filter_widths: [1, 2, 3]
  embedding_size: 64
  token_dropout: 0.3
  moving_average_decay: 0.998
  batch_size: 50
  max_steps: 850
  checkpoint: latest # the validation loss is lowest well before the accuracy stops rising
