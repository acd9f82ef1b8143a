"""Pre-activation ResNet-152."""

from __future__ import annotations

from typing import Any

from trainer.nets._layers import Dropout
from trainer.nets._resnet import resnet


def logits(images: Any, classes: int, training: bool, dropout: Dropout) -> Any:
    return resnet(images, classes, training, [3, 8, 36, 3])
