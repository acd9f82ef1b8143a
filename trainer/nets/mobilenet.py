"""MobileNet at width 1.0 (Howard et al., 2017)."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from trainer.nets._layers import Dropout, average, conv, depthwise, head, norm

# Filters and stride.
_BLOCKS = [(64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1)]


def logits(images: Any, classes: int, training: bool, dropout: Dropout) -> Any:
    x = norm(conv(images, 32, 3, "conv1", stride=2), training, "norm1", tf.nn.relu6)
    for number, (filters, stride) in enumerate(_BLOCKS, 1):
        with tf.variable_scope(f"block{number}"):
            x = norm(depthwise(x, stride, "depthwise"), training, "depthwise_norm", tf.nn.relu6)
            x = norm(conv(x, filters, 1, "pointwise"), training, "pointwise_norm", tf.nn.relu6)
    return head(average(x), classes)
