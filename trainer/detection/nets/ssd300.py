"""SSD300: VGG-16 with its dense layers as convolutions, four more stages, and 8,732 default boxes."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from trainer.detection.boxes import Level

SIZE = 300
LEVELS = [
    Level(8, 0.1, 0.2, (2,)),
    Level(16, 0.2, 0.37, (2, 3)),
    Level(32, 0.37, 0.54, (2, 3)),
    Level(64, 0.54, 0.71, (2, 3)),
    Level(100, 0.71, 0.88, (2,)),
    Level(300, 0.88, 1.05, (2,)),
]
_BACKBONE = r"(conv[1-5]_\d|fc[67])/"
_VGG = [(64, 2), (128, 2), (256, 3), (512, 3), (512, 3)]  # filters and convolutions
_STAGES = [(512, 2, "same"), (256, 2, "same"), (256, 1, "valid"), (256, 1, "valid")]


def features(images: Any, training: bool) -> list[Any]:
    x, maps = images, []
    for block, (filters, count) in enumerate(_VGG, 1):
        for number in range(1, count + 1):
            x = _conv(x, filters, 3, f"conv{block}_{number}")
        if block == 4:
            maps.append(_normalised(x))
        window, stride = (3, 1) if block == 5 else (2, 2)
        x = tf.layers.max_pooling2d(x, window, stride, "same", name=f"pool{block}")
    maps.append(_conv(_conv(x, 1024, 3, "fc6", dilation_rate=6), 1024, 1, "fc7"))
    for stage, (filters, stride, padding) in enumerate(_STAGES, 8):
        narrow = _conv(maps[-1], filters // 2, 1, f"conv{stage}_1")
        maps.append(_conv(narrow, filters, 3, f"conv{stage}_2", padding, strides=stride))
    return maps


def _conv(x: Any, filters: int, size: int, name: str, padding: str = "same", **more: Any) -> Any:
    start = tf.variance_scaling_initializer(2.0)
    return tf.layers.conv2d(
        x, filters, size, padding=padding, activation=tf.nn.relu, kernel_initializer=start, name=name, **more
    )


def _normalised(x: Any) -> Any:
    with tf.variable_scope("conv4_3_norm"):
        scale = tf.get_variable("scale", x.shape[-1:], x.dtype, tf.constant_initializer(20))
        unit = tf.nn.l2_normalize(tf.cast(x, tf.float32), 3)  # squares overflow float16
        return tf.cast(unit, x.dtype) * scale
