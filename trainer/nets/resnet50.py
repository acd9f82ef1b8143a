"""ResNet-50: pre-activation, unless it begins with published weights, which are not."""

from __future__ import annotations

from typing import Any

from trainer._model import pretrained
from trainer.nets._layers import Dropout
from trainer.nets._resnet import resnet
from trainer.nets._resnet_v1 import resnet_v1


def logits(images: Any, classes: int, training: bool, dropout: Dropout) -> Any:
    if pretrained.followed():
        return resnet_v1(images, classes, training, [3, 4, 6, 3], bottlenecks=True)
    return resnet(images, classes, training, [3, 4, 6, 3])
