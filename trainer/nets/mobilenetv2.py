"""MobileNetV2 at width 1.0 (Sandler et al., 2018)."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from trainer.nets._layers import Dropout, average, conv, depthwise, head, norm

# Expansion, filters, blocks, and the first block's stride.
_STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]


def logits(images: Any, classes: int, training: bool, dropout: Dropout) -> Any:
    x = norm(conv(_stages(images, training)[-1], 1280, 1, "conv2"), training, "norm2", tf.nn.relu6)
    return head(dropout(average(x), 0.2), classes)


def _stages(images: Any, training: bool) -> list[Any]:
    maps = []
    x = norm(conv(images, 32, 3, "conv1", stride=2), training, "norm1", tf.nn.relu6)
    for stage, (expansion, filters, blocks, stride) in enumerate(_STAGES, 1):
        for block in range(1, blocks + 1):
            with tf.variable_scope(f"stage{stage}/block{block}"):
                x = _inverted_residual(x, expansion, filters, stride if block == 1 else 1, training)
        maps.append(x)
    return maps


def _inverted_residual(x: Any, expansion: int, filters: int, stride: int, training: bool) -> Any:
    channels, y = int(x.shape[-1]), x
    if expansion > 1:
        y = norm(conv(y, expansion * channels, 1, "expand"), training, "expand_norm", tf.nn.relu6)
    y = norm(depthwise(y, stride, "depthwise"), training, "depthwise_norm", tf.nn.relu6)
    y = norm(conv(y, filters, 1, "project"), training, "project_norm")
    return x + y if stride == 1 and channels == filters else y
