"""Three Keras models. Each function returns a compiled model; `dataset` is the data's dataset.json."""

from __future__ import annotations

from typing import Any

from tensorflow import keras
from tensorflow.keras import layers


def mlp() -> Any:
    model = keras.Sequential(
        [
            layers.Flatten(input_shape=(28, 28, 1), name="pixels"),
            layers.Dense(512, activation="relu", name="hidden1"),
            layers.Dropout(0.2),
            layers.Dense(512, activation="relu", name="hidden2"),
            layers.Dropout(0.2),
            layers.Dense(10, activation="softmax", name="digit"),
        ]
    )
    model.compile(keras.optimizers.RMSprop(), "sparse_categorical_crossentropy", ["accuracy"])
    return model


def autoencoder() -> Any:
    pixels = keras.Input((28, 28, 1), name="pixels")
    code = layers.Dense(32, name="code")(layers.Dense(128, activation="relu")(layers.Flatten()(pixels)))
    drawn = layers.Dense(28 * 28, activation="sigmoid")(layers.Dense(128, activation="relu")(code))
    model = keras.Model(pixels, layers.Reshape((28, 28, 1), name="drawn")(drawn))
    model.compile(keras.optimizers.Adam(0.003), "binary_crossentropy")
    return model


def xception(dataset: dict[str, Any]) -> Any:
    """No weights are downloaded. To begin from pretrained ones, name their .h5 file in `finetune`."""
    pixels = keras.Input((dataset["size"], dataset["size"], dataset["channels"]), name="pixels")
    too_small = dataset["size"] < 71
    enlarged = layers.UpSampling2D(3, interpolation="bilinear")(pixels) if too_small else pixels
    model = keras.applications.Xception(weights=None, input_tensor=enlarged, classes=len(dataset["classes"]))
    for layer in model.layers:
        if isinstance(layer, layers.BatchNormalization):
            layer.momentum = 0.9  # at 0.99, a short run validates with statistics of its random start
    model.compile(keras.optimizers.Adam(), "sparse_categorical_crossentropy", ["accuracy"])
    return model
