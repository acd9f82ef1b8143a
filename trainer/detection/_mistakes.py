"""The pictures with the most missed and false boxes."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np

from trainer._evaluation.confusion import _printable
from trainer._evaluation.mistakes import Tile, Worst
from trainer.detection.boxes import Detections, Objects
from trainer.detection.precision import _hits

_MOST, _IN_A_ROW = 9, 3
_FOUND, _MISSED, _FALSE = "#009e73", "#0050d0", "#c00000"


class Misdetected:
    def __init__(self, classes: list[str], min_score: float) -> None:
        self._classes, self._min_score = classes, min_score
        self._worst, self._seen = Worst(_MOST), 0

    def add(self, pixels: Any, detections: Detections, truth: Objects) -> None:
        found = Detections(*(each[detections.scores >= self._min_score] for each in detections))
        hits = dict(_hits(found, truth))
        false = [index for index, hit in hits.items() if hit is None]
        missed = [index for index in np.flatnonzero(~truth.difficult).tolist() if index not in hits.values()]
        if false or missed:
            entry = {
                "example": self._seen,
                "missed": [self._listed(truth, index) for index in missed],
                "false": [
                    {**self._listed(found, index), "score": float(found.scores[index])} for index in false
                ],
            }
            boxes = [(found.boxes[index], "", _FOUND) for index in hits if index not in false]
            boxes += [(truth.boxes[index], self._name(truth, index), _MISSED) for index in missed]
            boxes += [
                (found.boxes[index], f"{self._name(found, index)} {found.scores[index]:.0%}", _FALSE)
                for index in false
            ]
            counts = [(f"{len(missed)} missed", _MISSED), (f"{len(false)} false", _FALSE)]
            lines = [*counts, (f"{len(hits) - len(false)} found", _FOUND)]
            self._worst.offer(len(false) + len(missed), entry, Tile(pixels.copy(), lines, boxes))
        self._seen += 1

    def shown(self, folder: Path) -> list[dict[str, Any]]:
        return self._worst.shown(folder, _IN_A_ROW)

    def _listed(self, among: Objects | Detections, index: int) -> dict[str, Any]:
        return {"name": self._classes[among.labels[index]], "box": among.boxes[index].tolist()}

    def _name(self, among: Objects | Detections, index: int) -> str:
        return _printable(among.labels[index], self._classes[among.labels[index]])
