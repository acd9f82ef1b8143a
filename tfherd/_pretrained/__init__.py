"""From published weights and word vectors to a file that the trainer loads, without PyTorch or TensorFlow."""
