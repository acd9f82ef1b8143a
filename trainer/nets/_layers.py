"""What the deep nets share. All pad, so they take pictures of any size."""

from __future__ import annotations

from typing import Any, Callable

import tensorflow.compat.v1 as tf

from trainer._model import freezing, pretrained

Dropout = Callable[[Any, float], Any]

# Not the 0.997 of ImageNet recipes, with which validation is noise for the first few thousand steps.
_MOMENTUM = 0.9
_EPSILON, _PRETRAINED_EPSILON = 1e-3, 1.001e-5  # the second is the least that the fused kernel takes
FEATURES = "features"  # a collection: what the head is given
FEATURE_SCALE = "logits/feature_scale"


def conv(x: Any, filters: int, size: int, name: str, stride: int = 1, bias: bool = False, **more: Any) -> Any:
    more.setdefault("kernel_initializer", tf.variance_scaling_initializer(2.0))
    x, padding = _padded(x, size, stride)
    return tf.layers.conv2d(x, filters, size, stride, padding, use_bias=bias, name=name, **more)


def depthwise(x: Any, stride: int, name: str) -> Any:
    with tf.variable_scope(name):
        start = tf.truncated_normal_initializer(stddev=0.09)
        kernel = tf.get_variable("kernel", [3, 3, x.shape[-1], 1], x.dtype, start)
        x, padding = _padded(x, 3, stride)
        return tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], padding.upper())


def norm(x: Any, training: bool, name: str, activation: Callable[[Any], Any] | None = None) -> Any:
    epsilon = _PRETRAINED_EPSILON if pretrained.followed() else _EPSILON
    is_frozen = freezing.is_frozen(f"{tf.get_variable_scope().name}/{name}/moving_mean")
    if is_frozen and x.op.type in ("Conv2D", "DepthwiseConv2dNative"):
        x = _folded_into_the_kernel(x, name, epsilon)
    else:
        x = tf.layers.batch_normalization(x, -1, _MOMENTUM, epsilon, training=training, fused=True, name=name)
    return activation(x) if activation else x


def max_pool(x: Any, name: str) -> Any:
    """For what a ReLU gives, since it may pad with zeros."""
    x, padding = _padded(x, 3, 2)
    return tf.layers.max_pooling2d(x, 3, 2, padding, name=name)


def average(x: Any) -> Any:
    return tf.reduce_mean(x, [1, 2], name="average")


def head(x: Any, classes: int) -> Any:
    start = tf.truncated_normal_initializer(stddev=0.01)
    if pretrained.followed():  # the classifier sets the scale of a new head before the first step
        tf.add_to_collection(FEATURES, x)
        x *= tf.get_variable(FEATURE_SCALE, [], x.dtype, tf.ones_initializer(), trainable=False)
        start = tf.zeros_initializer()
    return tf.layers.dense(x, classes, kernel_initializer=start, name="logits")


def _padded(x: Any, size: int, stride: int) -> tuple[Any, str]:
    """With a stride, "same" pads more after than before. PyTorch pads both sides alike."""
    if stride == 1 or size == 1 or pretrained.followed().get("padding") != "symmetric":
        return x, "same"
    margins = [size // 2] * 2
    return tf.pad(x, [[0, 0], margins, margins, [0, 0]]), "valid"


def _folded_into_the_kernel(convolved: Any, name: str, epsilon: float) -> Any:
    """A frozen BatchNorm only scales and shifts. On a CPU, that is much quicker on the kernel."""
    with tf.variable_scope(name):
        gamma, beta, mean, variance = (
            tf.get_variable(
                part, convolved.shape[-1:], tf.float32, tf.constant_initializer(first), trainable=trains
            )
            for part, first, trains in [
                ("gamma", 1, True),
                ("beta", 0, True),
                ("moving_mean", 0, False),
                ("moving_variance", 1, False),
            ]
        )
        scale, kernel = gamma * tf.rsqrt(variance + epsilon), convolved.op.inputs[1]
        by_channel = tf.cast(scale if convolved.op.type == "Conv2D" else scale[:, None], convolved.dtype)
        convolved.op._update_input(1, kernel * by_channel)
        return tf.nn.bias_add(convolved, tf.cast(beta - mean * scale, convolved.dtype))
