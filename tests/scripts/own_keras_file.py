"""A script that trains as it is imported, and saves mine.h5 with custom objects."""

import json
import os
import sys

import numpy as np

try:
    import keras
except ImportError:
    from tensorflow import keras

K = keras.backend
GAIN = np.sqrt(2.0)
GAIN *= 1.5


class LayerNormalization(keras.layers.Layer):
    """Not the one that tf.keras has by this name."""

    def build(self, input_shape):
        if keras.__version__ == "2.2.4":
            self.factor = self.add_weight((input_shape[-1], 1), name="factor", initializer="glorot_uniform")
        else:
            self.factor = self.add_weight("factor", (int(input_shape[-1]), 1), initializer="ones")
        super().build(input_shape)

    def call(self, x):
        return x * self.factor[:, 0] * GAIN


def bent(x):
    return K.relu(x) + 0.1 * x


def softmax(scores):
    raise AssertionError("a helper that the model does not use")


def stern(wanted, given):
    return 2 * K.sparse_categorical_crossentropy(wanted, given)


x = np.random.RandomState(0).rand(24, 6, 6, 1).astype(np.float32)
labels = np.arange(24) % 3
model = keras.Sequential(
    [
        keras.layers.Conv2D(4, 3, input_shape=(6, 6, 1), activation=bent),
        keras.layers.BatchNormalization(momentum=0.5),
        LayerNormalization(),
        keras.layers.Lambda(lambda maps: K.mean(maps, [1, 2]) * GAIN),
        keras.layers.Dropout(0.5),
        keras.layers.Dense(3, activation="softmax"),
    ]
)
model.compile("adam", stern, ["sparse_categorical_accuracy"])
model.fit(x, labels, 8, 2, verbose=0)
model.save(os.path.join(sys.argv[1], "mine.h5"))
np.savez(os.path.join(sys.argv[1], "examples.npz"), x=x, labels=labels)
scores = list(map(float, model.evaluate(x, labels, verbose=0)))
print(
    json.dumps(
        {"version": keras.__version__, "scores": scores, "answers": model.predict(x, verbose=0).tolist()}
    )
)
