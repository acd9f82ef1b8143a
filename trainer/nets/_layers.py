"""What the deep nets share. All pad, so they take pictures of any size."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow.compat.v1 as tf

Dropout = Callable[[Any, float], Any]

# Not the 0.997 of ImageNet recipes, with which validation is noise for the first few thousand steps.
_MOMENTUM = 0.9


def conv(x: Any, filters: int, size: int, name: str, stride: int = 1, bias: bool = False, **more: Any) -> Any:
    more.setdefault("kernel_initializer", tf.variance_scaling_initializer(2.0))
    return tf.layers.conv2d(x, filters, size, stride, "same", use_bias=bias, name=name, **more)


def depthwise(x: Any, stride: int, name: str) -> Any:
    with tf.variable_scope(name):
        start = tf.truncated_normal_initializer(stddev=0.09)
        kernel = tf.get_variable("kernel", [3, 3, x.shape[-1], 1], x.dtype, start)
        return tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], "SAME")


def norm(x: Any, training: bool, name: str, activation: Callable[[Any], Any] | None = None) -> Any:
    x = tf.layers.batch_normalization(x, momentum=_MOMENTUM, training=training, fused=True, name=name)
    return activation(x) if activation else x


def max_pool(x: Any, name: str) -> Any:
    return tf.layers.max_pooling2d(x, 3, 2, "same", name=name)


def average(x: Any) -> Any:
    return tf.reduce_mean(x, [1, 2], name="average")


def head(x: Any, classes: int) -> Any:
    start = tf.truncated_normal_initializer(stddev=0.01)
    return tf.layers.dense(x, classes, kernel_initializer=start, name="logits")
