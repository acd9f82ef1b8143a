"""A random view of a picture and its objects: zoomed out, cropped, mirrored and lit otherwise."""

from __future__ import annotations

from typing import Any

import numpy as np

from trainer._vision.jitter import recoloured
from trainer.detection.boxes import Objects, overlaps

_MOST_ZOOM_OUT = 2.0
_LEAST_CROP = 0.5  # of a side
_LEAST_OVERLAPS = (None, None, 0, 0.1, 0.3, 0.5, 0.7)  # of the crop with some object; None is no crop
_TRIES = 25
_WHOLE = np.array([0.0, 0.0, 1.0, 1.0])


def augmented(pixels: Any, objects: Objects, size: int, flip: bool, chance: Any) -> tuple[Any, Objects]:
    window = _crop(_zoomed_out(chance), objects.boxes, chance)
    kept = _middle_within(objects.boxes, window)
    boxes = (objects.boxes[kept] - np.tile(window[:2], 2)) / np.tile(window[2:] - window[:2], 2)
    view, boxes = _relit(seen_through(pixels, size, window), chance), boxes.clip(0, 1)
    if flip and chance.rand() < 0.5:
        view, boxes = view[:, ::-1], boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [1, 0, 1, 0]
    return view, Objects(boxes, objects.labels[kept], objects.difficult[kept])


def seen_through(pixels: Any, size: int, window: Any = _WHOLE) -> Any:
    """What lies outside the picture has its mean colour."""
    from PIL import Image  # a Python of the user's own may lack it, and other kinds do without

    edges = window * len(pixels)
    margin = int(np.ceil(max(0, -edges.min(), edges.max() - len(pixels))))
    colour = tuple(pixels[::8, ::8].mean(axis=(0, 1)).astype(int).tolist())
    canvas = Image.new("RGB", (len(pixels) + 2 * margin,) * 2, colour)
    canvas.paste(Image.fromarray(pixels), (margin, margin))
    return np.asarray(canvas.resize((size, size), 2, tuple(edges + margin)))  # 2 is bilinear


def _zoomed_out(chance: Any) -> Any:
    side = chance.uniform(1, _MOST_ZOOM_OUT) if chance.rand() < 0.5 else 1
    corner = chance.rand(2) * (1 - side)
    return np.concatenate([corner, corner + side])


def _crop(whole: Any, boxes: Any, chance: Any) -> Any:
    least = _LEAST_OVERLAPS[chance.randint(len(_LEAST_OVERLAPS))]
    for _ in range(0 if least is None else _TRIES):
        sides = chance.uniform(_LEAST_CROP, 1, 2) * (whole[2:] - whole[:2])
        corner = whole[:2] + chance.rand(2) * (whole[2:] - whole[:2] - sides)
        window = np.concatenate([corner, corner + sides])
        inside = boxes[_middle_within(boxes, window)]
        if not len(boxes) or (overlaps(inside, window[None]) >= least).any():
            return window
    return whole


def _middle_within(boxes: Any, window: Any) -> Any:
    middles = (boxes[:, :2] + boxes[:, 2:]) / 2
    return ((middles > window[:2]) & (middles < window[2:])).all(axis=1)


def _relit(pixels: Any, chance: Any) -> Any:
    """Hues stay, since they may be what tells the classes apart."""
    saturation, contrast = chance.uniform(0.7, 1.3, 2)
    shift = (1 - contrast) * pixels.mean() + chance.uniform(-25, 25)
    return recoloured(pixels, contrast, saturation, shift)
