"""What a checkpoint for pictures was made for: the net, the classes, and how pictures are prepared."""

from __future__ import annotations

from typing import Any, Mapping, NamedTuple

import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain


class Recipe(NamedTuple):
    net: str
    classes: list[str]
    size: int
    channels: int
    mean_bgr: list[float]
    crop_size: int = 0  # none
    conventions: Mapping[str, Any] = {}  # of the pretrained weights that it began with

    @classmethod
    def of(cls, about: dict[str, Any]) -> Recipe:
        try:
            return cls(**{name: about[name] for name in cls._fields if name in about})
        except TypeError:
            raise CannotTrain("The trainer.json beside the checkpoint is damaged. Copy it again.") from None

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
        """Of a batch. By the plainest operation, which every importer of graphs knows."""
        edge, side = self.margin // 2, self.crop_size
        return tf.slice(pixels, [0, edge, edge, 0], [-1, side, side, -1]) if self.margin else pixels

    def normalised(self, pixels: Any) -> Any:
        """The one way from pixels to a net's input. It does not divide, since int8 TFLite cannot."""
        if self.conventions:
            colours = tf.cast(pixels if self.channels == 3 else tf.concat([pixels] * 3, -1), tf.float32)
            return (colours - self.conventions["mean"]) * [1 / each for each in self.conventions["deviation"]]
        return (tf.cast(pixels, tf.float32) - self.mean_bgr[::-1][: self.channels]) * (1 / 255)

    def preprocessing(self) -> dict[str, Any]:
        """For model.json."""
        credit = {key: self.conventions[key] for key in ("source", "licence") if self.conventions}
        return {
            "resize": [self.size, self.size],
            "resampling": "bilinear, stretched to the square",
            "channels": "RGB" if self.channels == 3 else "grey",
            "layout": "NHWC",
            "range": [0, 255],
            "in_the_graph": {
                "centre_crop": self.crop_size or None,
                "subtract": self.conventions.get("mean") or self.mean_bgr[::-1][: self.channels],
                "divide_by": self.conventions.get("deviation", 255),
            },
            **({"pretrained": credit} if credit else {}),
        }
