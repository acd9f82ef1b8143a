"""`kind: estimator`: the TextCNN or the user's model_fn, under `train_and_evaluate`."""
