"""Print as JSON what stock Keras 1.14 finds in an .h5 file. It imports nothing of ours."""

import json
import sys

import numpy as np
import tensorflow as tf
from own_keras import batches
from tensorflow import keras

model = keras.models.load_model(sys.argv[1], {"tf": tf})
x, y = next(batches("", "val", 1000))
found = {
    "layers": [type(layer).__name__ for layer in model.layers],
    "val_loss": model.optimizer and float(np.ravel(model.evaluate(x, y, verbose=0))[0]),
}
print(json.dumps(found))
