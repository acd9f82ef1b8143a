"""A small net with BatchNorm."""

from typing import Any

import tensorflow.compat.v1 as tf

from trainer.nets._layers import conv, norm


def logits(images: Any, classes: int, training: bool) -> Any:
    x = images
    for layer, filters in enumerate((16, 32)):
        x = norm(conv(x, filters, 3, f"conv{layer}"), training, f"norm{layer}", tf.nn.relu)
        x = tf.layers.max_pooling2d(x, 2, 2)
    x = norm(tf.layers.dense(tf.layers.flatten(x), 512, use_bias=False), training, "norm", tf.nn.relu)
    return tf.layers.dense(x, classes)
