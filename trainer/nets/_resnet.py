"""Pre-activation ResNets with bottlenecks (He et al., 2016, "Identity Mappings")."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow.compat.v1 as tf

from trainer.nets._layers import average, conv, head, max_pool, norm


def resnet(images: Any, classes: int, training: bool, units_per_stage: Sequence[int]) -> Any:
    x = max_pool(conv(images, 64, 7, "conv1", stride=2, bias=True), "pool1")
    for stage, units in enumerate(units_per_stage, 1):
        for unit in range(1, units + 1):
            with tf.variable_scope(f"stage{stage}/unit{unit}"):
                x = _bottleneck(x, 32 << stage, 2 if unit == 1 and stage > 1 else 1, training)
    return head(average(norm(x, training, "norm", tf.nn.relu)), classes)


def _bottleneck(x: Any, width: int, stride: int, training: bool) -> Any:
    y = norm(x, training, "norm1", tf.nn.relu)
    if x.shape[-1] != 4 * width:
        x = conv(y, 4 * width, 1, "shortcut", stride, bias=True)
    y = norm(conv(y, width, 1, "conv1"), training, "norm2", tf.nn.relu)
    y = norm(conv(y, width, 3, "conv2", stride), training, "norm3", tf.nn.relu)
    # Each unit begins as the identity, so that the deepest nets start as calmly as shallow ones.
    return x + conv(y, 4 * width, 1, "conv3", bias=True, kernel_initializer=tf.zeros_initializer())
