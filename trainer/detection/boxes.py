"""Default boxes, and the ways between them and objects.

A box is left, top, right and bottom, as shares of the picture's width and height. A default box is the x and
y of its middle, its width and its height.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

VARIANCES = (0.1, 0.1, 0.2, 0.2)
MOST_OVERLAP = 0.45  # of two detections of one class
MOST_DETECTIONS = 200
_MATCHING_OVERLAP = 0.5
_MOST_CANDIDATES = 400  # of one class


class Level(NamedTuple):
    """A feature map, and the default boxes at each of its cells."""

    stride: int
    scale: float
    next_scale: float
    ratios: tuple[int, ...]

    def shapes(self) -> list[tuple[float, float]]:
        between = math.sqrt(self.scale * self.next_scale)
        roots = [math.sqrt(ratio) ** sign for ratio in self.ratios for sign in (1, -1)]
        return [
            (self.scale,) * 2,
            (between,) * 2,
            *((self.scale * root, self.scale / root) for root in roots),
        ]


class Objects(NamedTuple):
    boxes: Any
    labels: Any  # from 0
    difficult: Any


class Detections(NamedTuple):
    """The likeliest first."""

    boxes: Any
    labels: Any
    scores: Any


def default_boxes(levels: list[Level], size: int) -> Any:
    rows = []
    for level in levels:
        cells = math.ceil(size / level.stride)
        middles, shapes = (np.arange(cells) + 0.5) / cells, level.shapes()
        rows += [(x, y, *shape) for y in middles for x in middles for shape in shapes]
    return np.array(rows, np.float32)


def corners(centred: Any) -> Any:
    return np.hstack([centred[:, :2] - centred[:, 2:] / 2, centred[:, :2] + centred[:, 2:] / 2])


def overlaps(some: Any, others: Any) -> Any:
    """Intersection over union: a row for each of `some`."""
    left, top, right, bottom = (some[:, side, None] for side in range(4))
    wide = np.minimum(right, others[:, 2]) - np.maximum(left, others[:, 0])
    high = np.minimum(bottom, others[:, 3]) - np.maximum(top, others[:, 1])
    common = np.maximum(wide, 0) * np.maximum(high, 0)
    areas = (right - left) * (bottom - top) + (others[:, 2] - others[:, 0]) * (others[:, 3] - others[:, 1])
    return common / np.maximum(areas - common, 1e-12)


def targets(defaults: Any, objects: Objects) -> tuple[Any, Any]:
    """For each default box: the offsets to its object, and the object's label from 1; 0 is background."""
    offsets, labels = np.zeros(defaults.shape, np.float32), np.zeros(len(defaults), np.int64)
    if not len(objects.boxes):
        return offsets, labels
    table = overlaps(objects.boxes, corners(defaults))
    owners, matched = table.argmax(axis=0), table.max(axis=0) >= _MATCHING_OVERLAP
    for index in np.argsort(-table.max(axis=1), kind="stable"):  # every object gets a box of its own
        best = table[index].argmax()
        owners[best], matched[best], table[:, best] = index, True, -1
    boxes, own = objects.boxes[owners[matched]], defaults[matched]
    shifts = ((boxes[:, :2] + boxes[:, 2:]) / 2 - own[:, :2]) / own[:, 2:]
    offsets[matched] = np.hstack([shifts, np.log((boxes[:, 2:] - boxes[:, :2]) / own[:, 2:])]) / VARIANCES
    labels[matched] = objects.labels[owners[matched]] + 1
    return offsets, labels


def decoded(defaults: Any, offsets: Any) -> Any:
    scaled = offsets * VARIANCES
    middles = defaults[:, :2] + scaled[:, :2] * defaults[:, 2:]
    sides = defaults[:, 2:] * np.exp(np.minimum(scaled[:, 2:], 10))
    return corners(np.hstack([middles, sides])).clip(0, 1)


def detections(defaults: Any, offsets: Any, probabilities: Any, min_score: float) -> Detections:
    """Of one picture, by non-maximum suppression within each class."""
    boxes, scores = decoded(defaults, offsets), probabilities[:, 1:]
    kept = []
    for label, of_class in enumerate(scores.T):
        likely = np.flatnonzero(of_class >= min_score)
        likely = likely[np.argsort(-of_class[likely], kind="stable")[:_MOST_CANDIDATES]]
        too_close, open_ = overlaps(boxes[likely], boxes[likely]) > MOST_OVERLAP, np.ones(len(likely), bool)
        for place, index in enumerate(likely):
            if open_[place]:
                kept.append((index, label))
                open_ &= ~too_close[place]
    indices, labels = np.array(kept, np.int64).reshape(-1, 2).T
    best = np.argsort(-scores[indices, labels], kind="stable")[:MOST_DETECTIONS]
    return Detections(boxes[indices[best]], labels[best], scores[indices[best], labels[best]])
