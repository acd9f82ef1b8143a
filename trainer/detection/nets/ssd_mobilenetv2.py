"""MobileNetV2 with a small feature pyramid (Lin et al., 2017). Every operation has an int8 kernel."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from trainer.detection.nets import ssd_light
from trainer.nets._layers import conv, norm
from trainer.nets.mobilenetv2 import _stages

SIZE = 0
LEVELS = ssd_light.LEVELS
_BACKBONE = r"(conv1|norm1|stage\d)/"
_LAST_OF_EACH_STRIDE = (2, 4, 6)  # stages, from 0
_FILTERS = 64


def features(images: Any, training: bool) -> list[Any]:
    def layer(x: Any, size: int, name: str, stride: int = 1) -> Any:
        return norm(conv(x, _FILTERS, size, name, stride), training, f"{name}_norm", tf.nn.relu6)

    stages = _stages(images, training)
    with tf.variable_scope("pyramid"):
        maps = [
            layer(stages[stage], 1, f"lateral{level}") for level, stage in enumerate(_LAST_OF_EACH_STRIDE)
        ]
        for level in reversed(range(len(maps) - 1)):
            maps[level] += tf.image.resize_bilinear(maps[level + 1], maps[level].shape[1:3])
        maps = [layer(x, 3, f"mix{level}") for level, x in enumerate(maps)]
        return [*maps, layer(maps[-1], 3, "coarsest", stride=2)]
