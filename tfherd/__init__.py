"""The laptop's side of tfherd. Nothing in this package imports TensorFlow."""
