"""ResNet-18."""

from __future__ import annotations

from typing import Any

from trainer.nets._layers import Dropout
from trainer.nets._resnet_v1 import resnet_v1


def logits(images: Any, classes: int, training: bool, dropout: Dropout) -> Any:
    return resnet_v1(images, classes, training, [2, 2, 2, 2], bottlenecks=False)
