"""Average precision at an overlap of 0.5, by the rules of the PASCAL VOC challenge."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np

from trainer.detection.boxes import Detections, Objects, overlaps

_LEAST_OVERLAP = 0.5


class Tally:
    def __init__(self, classes: list[str]) -> None:
        self._classes = classes
        self._objects = np.zeros(len(classes), np.int64)
        self._verdicts: list[Any] = []  # rows of label, score, and whether it is a hit

    def add(self, found: Detections, truth: Objects) -> None:
        """One picture. A difficult object counts neither if it is found nor if it is missed."""
        self._objects += np.bincount(truth.labels[~truth.difficult], minlength=len(self._classes))
        rows = [
            (found.labels[index], found.scores[index], hit is not None) for index, hit in _hits(found, truth)
        ]
        self._verdicts.append(np.array(rows, np.float32).reshape(-1, 3))

    def results(self) -> dict[str, Any]:
        """mAP is over the classes that have objects."""
        verdicts = np.concatenate(self._verdicts)
        verdicts = verdicts[np.argsort(-verdicts[:, 1], kind="stable")]
        by_class = [
            {"name": name, "objects": count, **_areas(verdicts[verdicts[:, 0] == label, 2], count)}
            for label, (name, count) in enumerate(zip(self._classes, self._objects.tolist()))
        ]
        present = [each for each in by_class if each["objects"]]
        means = {
            f"m{key}": sum(each[key] for each in present) / max(1, len(present)) for key in ("AP", "AP_2007")
        }
        return {**means, "classes": by_class}


def _hits(found: Detections, truth: Objects) -> Iterator[tuple[int, int | None]]:
    """Each detection that counts, with the object that it is the first to find, if any."""
    table = overlaps(found.boxes, truth.boxes) * (found.labels[:, None] == truth.labels)
    taken = set()
    for index, row in enumerate(table):
        nearest = int(row.argmax()) if len(row) and row.max() >= _LEAST_OVERLAP else None
        if nearest is None or not truth.difficult[nearest]:
            yield index, None if nearest in taken else nearest
            taken.add(nearest)


def _areas(hits: Any, objects: int) -> dict[str, Any]:
    """Under the curve of precision over recall: exactly, as since 2010, and at 11 points, as in 2007."""
    if not objects:
        return {"AP": None, "AP_2007": None}
    found = np.cumsum(hits, dtype=np.float64)
    best_from_here = np.maximum.accumulate((found / np.arange(1, len(hits) + 1))[::-1])[::-1]
    at_tenths = [best_from_here[10 * found >= tenths * objects].max(initial=0) for tenths in range(11)]
    return {"AP": float(best_from_here @ hits / objects), "AP_2007": float(np.mean(at_tenths))}
