"""Two 5x5 convolutions with pooling, then a dense layer."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow.compat.v1 as tf


def logits(images: Any, classes: int, training: bool, dropout: Callable[[Any, float], Any]) -> Any:
    x = tf.layers.conv2d(images, 32, 5, padding="same", activation=tf.nn.relu, name="conv1")
    x = tf.layers.max_pooling2d(x, 2, 2, name="pool1")
    x = tf.layers.conv2d(x, 64, 5, padding="same", activation=tf.nn.relu, name="conv2")
    x = tf.layers.max_pooling2d(x, 2, 2, name="pool2")
    x = tf.layers.dense(tf.layers.flatten(x), 1024, activation=tf.nn.relu, name="dense")
    return tf.layers.dense(dropout(x, 0.4), classes, name="logits")
