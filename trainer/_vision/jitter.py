"""The flags `crop_area`, `rotation` and `color_jitter`: a random view of a picture, in other light."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

_MOST_STRETCH = 4 / 3


class Jitter(NamedTuple):
    crop_area: float = 1.0
    rotation: float = 0.0  # degrees
    color: float = 0.0

    @property
    def moves(self) -> bool:
        return self.crop_area < 1 or bool(self.rotation)

    def view(self, pixels: Any, side: int, chance: Any) -> Any:
        """What a turn brings into view is the picture's mirror image."""
        from PIL import Image  # a Python of the user's own may lack it

        size, stretch = len(pixels), _MOST_STRETCH ** chance.uniform(-1, 1) if self.crop_area < 1 else 1
        area = chance.uniform(self.crop_area, 1) if self.crop_area < 1 else (side / size) ** 2
        sides = size * np.minimum(1, np.sqrt(area * np.array([stretch, 1 / stretch])))
        middle = sides / 2 + chance.rand(2) * (size - sides)
        angle = math.radians(chance.uniform(-self.rotation, self.rotation))
        turn = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
        reach = np.abs(turn) @ sides / 2
        margin = math.ceil(max(0, *(reach - middle), *(middle + reach - size)))
        padded = np.pad(pixels, [(margin, margin), (margin, margin), (0, 0)], "symmetric")
        matrix = np.column_stack([turn * sides / side, margin + middle - turn @ sides / 2])
        picture = Image.fromarray(padded[..., 0] if pixels.shape[2] == 1 else padded)
        seen = picture.transform((side, side), Image.Transform.AFFINE, tuple(matrix.ravel()), 2)  # bilinear
        return np.asarray(seen).reshape(side, side, -1)

    def relit(self, pixels: Any, chance: Any) -> Any:
        """Hues stay, since they may be what tells the classes apart."""
        brightness, contrast, saturation = 1 + self.color * chance.uniform(-1, 1, 3)
        return recoloured(
            pixels, brightness * contrast, saturation, brightness * (1 - contrast) * pixels.mean()
        )


def recoloured(pixels: Any, gain: float, saturation: float, shift: float) -> Any:
    channels = pixels.shape[-1]
    mixing = gain * (saturation * np.eye(channels) + (1 - saturation) / channels)
    mixed = pixels.astype(np.float32) @ mixing.astype(np.float32) + np.float32(shift)
    return mixed.clip(0, 255).astype(np.uint8)
