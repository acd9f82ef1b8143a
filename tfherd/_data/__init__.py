"""Data folders for the built-in trainer, made without TensorFlow."""
