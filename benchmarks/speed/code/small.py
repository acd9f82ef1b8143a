"""The small CNN: the layers of tf_cnn_benchmarks' lenet."""

from typing import Any

import tensorflow.compat.v1 as tf


def logits(images: Any, classes: int, training: bool) -> Any:
    x = images
    for filters in (32, 64):
        x = tf.layers.max_pooling2d(
            tf.layers.conv2d(x, filters, 5, padding="same", activation=tf.nn.relu), 2, 2
        )
    return tf.layers.dense(tf.layers.dense(tf.layers.flatten(x), 512, tf.nn.relu), classes)
