"""Keras models and their data, as users write them."""

import time

import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers


def batches(folder, split, batch_size):
    chance = np.random.RandomState(len(split))
    x = chance.randn({"train": 48, "val": 21, "test": 0}[split], 4).astype(np.float32)
    y = x[:, :3].argmax(axis=1)
    for start in range(0, len(x), batch_size):
        yield x[start : start + batch_size], y[start : start + batch_size]


def slow_batches(folder, split, batch_size):
    for batch in batches(folder, split, batch_size):
        time.sleep(0.5 * (split == "train"))
        yield batch


def unlabelled(folder, split, batch_size):
    return (x for x, _ in batches(folder, split, batch_size))


def failing(folder, split, batch_size):
    yield next(batches(folder, split, batch_size))
    if split == "train":
        raise KeyError("a file is gone")


def endless_validation(folder, split, batch_size):
    yield from batches(folder, split, batch_size)
    if split == "val":
        print("validating", flush=True)
        while True:
            yield from batches(folder, split, batch_size)


def numbers(folder, split, batch_size):
    shuffled = np.random.permutation(48).astype(np.int32)
    return [(rows, np.zeros(batch_size)) for rows in shuffled.reshape(-1, batch_size, 1)]


def tally():
    """With batches of 2, each of its weights counts how often that number was trained on."""
    visits = layers.Embedding(48, 1, "zeros", input_length=1, name="visits")
    model = keras.Sequential([visits, layers.Flatten()])
    model.compile(keras.optimizers.SGD(2.0), lambda wanted, given: -given[:, 0])
    return model


def read(path):
    return np.loadtxt(path)


def plain(classes=3, loss="sparse_categorical_crossentropy"):
    hidden = layers.Dense(5, "tanh", kernel_regularizer=keras.regularizers.l2(0.1), name="hidden")
    x = keras.Input([4], name="x")
    model = keras.Model(x, layers.Dense(classes, "softmax", name="head")(hidden(x)))
    model.compile(keras.optimizers.SGD(0.1, momentum=0.9), loss, ["accuracy"])
    return model


def wider():
    return plain(classes=7)


def negative():
    return plain(loss=lambda y, p: keras.losses.sparse_categorical_crossentropy(y, p) - 10)


def normalised():
    norm = layers.BatchNormalization(momentum=0.5, input_shape=[4], name="norm")
    model = keras.Sequential([norm, layers.Dropout(0.5), layers.Dense(3, "softmax")])
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def recurrent():
    x = keras.Input([4])
    model = keras.Model(x, layers.Dense(3, "softmax")(layers.LSTM(3)(tf.reshape(x, [-1, 2, 2]))))
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def variational():
    """A generative model: it draws numbers, and its loss needs no targets."""
    x = keras.Input([4], name="x")
    mean = layers.Dense(2)(x)
    code = layers.Lambda(lambda mean: mean + 0.1 * tf.random.normal(tf.shape(mean)))(mean)
    drawn = layers.Dense(4, name="drawn")(code)
    model = keras.Model(x, drawn)
    model.add_loss(tf.reduce_mean(tf.square(drawn - x)) + 0.01 * tf.reduce_mean(tf.square(mean)))
    model.compile(keras.optimizers.Adam(0.05))
    return model


def uncompiled():
    return keras.Sequential([layers.Dense(3, input_shape=[4])])


def masked():
    """Two outputs, one of them for each step of a padded sequence."""
    ids = keras.Input([4], dtype="int32")
    steps = layers.Embedding(3, 2, mask_zero=True)(ids)
    amount = layers.Dense(1, name="amount")(layers.GlobalAveragePooling1D()(steps))
    model = keras.Model(ids, [layers.Dense(3, "softmax", name="tags")(steps), amount])
    model.compile("sgd", ["sparse_categorical_crossentropy", "mse"], {"tags": "accuracy"}, [1, 0.1])
    return model


def padded(folder, split, batch_size):
    ids = np.random.RandomState(0).randint(3, size=(9, 4)) | [1, 0, 0, 0]
    for rows in (slice(8), slice(8, 9)) if split == "val" else [slice(9)]:
        yield ids[rows], [(ids[rows] % 2)[..., None], np.arange(9.0)[rows]]


def embedded():
    table = layers.Embedding(50, 8, input_length=4, name="table")
    model = keras.Sequential([table, layers.Flatten(), layers.Dense(3, "softmax")])
    model.compile(keras.optimizers.RMSprop(0.05, clipnorm=10.0), "sparse_categorical_crossentropy")
    return model


def tokens(folder, split, batch_size):
    """Some are repeated in a batch, some shared between batches, and some rare."""
    for x, y in batches(folder, split, batch_size):
        yield np.abs(8 * x).astype(np.int32), y


def on_a_base():
    base = keras.Sequential(
        [
            layers.Embedding(50, 7, input_length=4, name="table"),
            layers.Flatten(),
            layers.BatchNormalization(name="norm"),
        ]
    )
    hidden = layers.Dense(5, "tanh", activity_regularizer=keras.regularizers.l2(0.1), name="hidden")
    model = keras.Sequential([base, hidden, layers.Dense(3, "softmax", name="head")])
    model.compile(keras.optimizers.Adam(0.05), "sparse_categorical_crossentropy")
    return model
