"""SqueezeNet 1.1 (Iandola et al., 2016)."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from trainer.nets._layers import Dropout, average, conv, max_pool

_SQUEEZED = {2: 16, 3: 16, 4: 32, 5: 32, 6: 48, 7: 48, 8: 64, 9: 64}
_POOL_BEFORE = (2, 4, 6)


def logits(images: Any, classes: int, training: bool, dropout: Dropout) -> Any:
    x = _relu_conv(images, 64, 3, "conv1", stride=2)
    for number, width in _SQUEEZED.items():
        if number in _POOL_BEFORE:
            x = max_pool(x, f"pool{number - 1}")
        with tf.variable_scope(f"fire{number}"):
            x = _relu_conv(x, width, 1, "squeeze")
            x = tf.concat([_relu_conv(x, 4 * width, size, f"expand{size}") for size in (1, 3)], axis=3)
    # Without the original's last ReLU, which can silence a class for good early in training.
    start = tf.truncated_normal_initializer(stddev=0.01)
    return average(conv(dropout(x, 0.5), classes, 1, "logits", bias=True, kernel_initializer=start))


def _relu_conv(x: Any, filters: int, size: int, name: str, stride: int = 1) -> Any:
    return conv(x, filters, size, name, stride, bias=True, activation=tf.nn.relu)
