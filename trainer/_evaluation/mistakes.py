"""A model's worst mistakes, and mistakes.png, which shows them."""

from __future__ import annotations

import logging
import math
from pathlib import Path
from typing import Any, NamedTuple, Sequence

import numpy as np

from trainer._evaluation.confusion import _LINE, _printable

log = logging.getLogger(__name__)

_FILE = "mistakes.png"
_WIDTH, _GAP = 960, 8  # pixels
_MOST_LABELLED, _LABELLED_IN_A_ROW = 24, 6


class Tile(NamedTuple):
    pixels: Any
    lines: list[tuple[str, str]]  # each with its colour
    boxes: Sequence[tuple[Any, str, str]] = ()  # as shares of the sides, each with a name and a colour


class Worst:
    """Keeps the few that weigh most, so that memory does not grow with the data."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._kept: list[tuple[float, dict[str, Any], Tile | None]] = []

    def offer(self, weight: float, entry: dict[str, Any], tile: Tile | None) -> None:
        self._kept = sorted([*self._kept, (weight, entry, tile)], key=lambda each: -each[0])[: self._count]

    def shown(self, folder: Path, in_a_row: int) -> list[dict[str, Any]]:
        """Draws those that are pictures, and returns all for evaluation.json."""
        tiles = [tile for _, _, tile in self._kept if tile]
        if tiles:
            _draw(tiles, in_a_row, folder / _FILE)
        return [entry for _, entry, _ in self._kept]


class Mislabelled:
    """The worst are those whose true class the model thinks least likely."""

    def __init__(self, classes: list[str]) -> None:
        self._classes, self._worst, self._seen = classes, Worst(_MOST_LABELLED), 0

    def add(self, examples: Any, labels: Any, probabilities: Any) -> None:
        for row in np.flatnonzero(probabilities.argmax(axis=1) != labels):
            true, given, example = int(labels[row]), int(probabilities[row].argmax()), examples[row]
            entry = {
                "example": self._seen + int(row),
                "true": self._classes[true],
                "given": self._classes[given],
                "probability": float(probabilities[row, given]),
                **({"text": example.decode(errors="replace")} if isinstance(example, bytes) else {}),
            }
            lines = [
                (f"true: {_printable(true, entry['true'])}", "black"),
                (f"{entry['probability']:.0%}: {_printable(given, entry['given'])}", "#c00000"),
            ]
            is_a_picture = np.ndim(example) == 3 and example.shape[2] in (1, 3)
            tile = Tile(example.copy(), lines) if is_a_picture else None
            self._worst.offer(-probabilities[row, true], entry, tile)
        self._seen += len(labels)

    def shown(self, folder: Path) -> list[dict[str, Any]]:
        return self._worst.shown(folder, _LABELLED_IN_A_ROW)


def _draw(tiles: list[Tile], in_a_row: int, path: Path) -> None:
    try:
        from PIL import Image, ImageDraw
    except ImportError:
        log.warning("this Python has no Pillow, so %s is not drawn", path.name)
        return
    side = _WIDTH // in_a_row
    wide, high = side + _GAP, side + len(tiles[0].lines) * _LINE + 2 * _GAP
    size = (_GAP + wide * min(in_a_row, len(tiles)), _GAP + high * math.ceil(len(tiles) / in_a_row))
    sheet = Image.new("RGB", size, "white")
    for place, tile in enumerate(tiles):
        cell = Image.new("RGB", (side, high), "white")
        cell.paste(Image.fromarray(_as_rgb(tile.pixels)).resize((side, side), 2))  # 2 is bilinear
        pen = ImageDraw.Draw(cell)
        for box, name, colour in tile.boxes:
            left, top, right, bottom = (box * (side - 1)).tolist()
            pen.rectangle((left, top, right, bottom), outline=colour, width=2 if name else 1)
            if name:
                pen.rectangle(pen.textbbox((left + 2, top), name), colour)
                pen.text((left + 2, top), name, "white")
        for number, (line, colour) in enumerate(tile.lines):
            pen.text((0, side + 2 + number * _LINE), line, colour)
        sheet.paste(cell, (_GAP + place % in_a_row * wide, _GAP + place // in_a_row * high))
    sheet.save(path)


def _as_rgb(pixels: Any) -> Any:
    """A Keras model's input may have any range."""
    if pixels.dtype != np.uint8:
        pixels = (255 * (pixels - pixels.min()) / (np.ptp(pixels) or 1)).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(pixels, (*pixels.shape[:2], 3)))
