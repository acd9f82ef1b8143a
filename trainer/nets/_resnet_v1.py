"""The first ResNets (He et al., 2015), which most published weights are for."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow.compat.v1 as tf

from trainer._model import pretrained
from trainer.nets._layers import average, conv, head, max_pool, norm


def resnet_v1(
    images: Any, classes: int, training: bool, units_per_stage: Sequence[int], bottlenecks: bool
) -> Any:
    x = max_pool(norm(conv(images, 64, 7, "conv1", stride=2), training, "norm1", tf.nn.relu), "pool1")
    for stage, units in enumerate(units_per_stage, 1):
        for unit in range(1, units + 1):
            with tf.variable_scope(f"stage{stage}/unit{unit}"):
                width, stride = 32 << stage, 2 if unit == 1 and stage > 1 else 1
                x = _unit(x, _convolutions(width, stride, bottlenecks), stride, training)
    return head(average(x), classes)


def _convolutions(width: int, stride: int, bottlenecks: bool) -> list[tuple[int, int, int]]:
    """The filters, size and stride of each."""
    if not bottlenecks:
        return [(width, 3, stride), (width, 3, 1)]
    first, second = (stride, 1) if pretrained.followed().get("strides_first") else (1, stride)
    return [(width, 1, first), (width, 3, second), (4 * width, 1, 1)]


def _unit(x: Any, convolutions: list[tuple[int, int, int]], stride: int, training: bool) -> Any:
    y = x
    for number, (filters, size, own_stride) in enumerate(convolutions, 1):
        activation = tf.nn.relu if number < len(convolutions) else None
        y = norm(conv(y, filters, size, f"conv{number}", own_stride), training, f"norm{number}", activation)
    if x.shape[-1] != y.shape[-1]:
        x = norm(conv(x, int(y.shape[-1]), 1, "shortcut", stride), training, "shortcut_norm")
    return tf.nn.relu(x + y)
