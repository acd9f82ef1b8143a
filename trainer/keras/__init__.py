"""`kind: keras`: the user's tf.keras model, in the shared training loop."""
