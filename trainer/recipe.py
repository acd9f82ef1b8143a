"""What a classifier's checkpoint was made for: the net, the classes, and how pictures are prepared."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow.compat.v1 as tf

from trainer.errors import CannotTrain


class Recipe(NamedTuple):
    net: str
    classes: list[str]
    size: int
    channels: int
    mean_bgr: list[float]
    crop_size: int = 0  # none

    @classmethod
    def beside(cls, checkpoint: str) -> Recipe:
        path = Path(checkpoint).with_name("trainer.json")
        try:
            about = json.loads(path.read_bytes())
            return cls(**{name: about[name] for name in cls._fields if name in about})
        except (OSError, ValueError, TypeError):
            raise CannotTrain(
                f"{path} is missing or damaged. The trainer writes it beside its checkpoints; copy it too."
            ) from None

    @property
    def shape(self) -> list[int]:
        return [self.size, self.size, self.channels]

    @property
    def margin(self) -> int:
        """What a crop leaves out of the width, and of the height."""
        return self.size - self.crop_size if self.crop_size else 0

    def cropped(self, pixels: Any, top: Any, left: Any) -> Any:
        side = self.size - self.margin
        window = pixels[..., top : top + side, left : left + side, :]
        window.set_shape([*pixels.shape[:-3], side, side, self.channels])
        return window

    def centred(self, pixels: Any) -> Any:
        return self.cropped(pixels, self.margin // 2, self.margin // 2) if self.margin else pixels

    def normalised(self, pixels: Any) -> Any:
        """The one way from pixels to a net's input."""
        return (tf.cast(pixels, tf.float32) - self.mean_bgr[::-1][: self.channels]) / 255
