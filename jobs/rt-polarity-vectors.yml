---
# First: tfherd prepare text YOUR_RT_POLARITY data/rt-polarity --val 0.05 --min-count 1 --more-words /usr/share/dict/words
name: rt-polarity-vectors
data: ../data/rt-polarity
args:
  kind: estimator
  pretrained: true # or a file, as in glove.6B.300d.txt
  filter_widths: [1, 2, 3]
  token_dropout: 0.2
  optimizer: adam
  lr: 0.001
  cosine_decay: true
  batch_size: 50
  max_steps: 800
  save_steps: 400
  checkpoint: latest # a few hundred sentences are too few to choose by
