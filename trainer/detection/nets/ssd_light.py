"""A backbone that learns from nothing on a CPU, where 1.14's depthwise convolutions would be slow."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from trainer.detection.boxes import Level
from trainer.nets._layers import conv, norm

SIZE = 0
LEVELS = [
    Level(8, 0.07, 0.16, (2,)),
    Level(16, 0.16, 0.3, (2,)),
    Level(32, 0.3, 0.55, (2,)),
    Level(64, 0.55, 1.0, (2,)),
]
_BACKBONE = r"stage\d/"
_STAGES = [(16, 1), (32, 1), (64, 2), (96, 2), (128, 2), (128, 1)]  # filters and convolutions; each halves


def features(images: Any, training: bool) -> list[Any]:
    x, maps = images, []
    for stage, (filters, count) in enumerate(_STAGES, 1):
        with tf.variable_scope(f"stage{stage}"):
            for number in range(1, count + 1):
                x = conv(x, filters, 3, f"conv{number}", stride=2 if number == 1 else 1)
                x = norm(x, training, f"norm{number}", tf.nn.relu6)
        maps.append(x)
    return maps[-len(LEVELS) :]
