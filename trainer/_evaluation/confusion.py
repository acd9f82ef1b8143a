"""Results by class, and their picture. `pairs` counts each (true label, predicted label)."""

from __future__ import annotations

import logging
from collections import Counter
from pathlib import Path
from typing import Any, Mapping, Tuple

import numpy as np

log = logging.getLogger(__name__)

Pairs = Mapping[Tuple[int, int], int]

_MOST_CELLS = 1000  # in a row; beyond that, neighbouring classes share one
_MOST_NAMED = 60
_MOST_WITH_COUNTS = 30
_LONGEST_NAME = 24
_LETTER, _LINE = 6, 12  # pixels, in Pillow's built-in font
_WHITE, _BLUE = np.array([255, 255, 255]), np.array([8, 64, 140])


def by_class(pairs: Pairs, classes: list[str]) -> list[dict[str, Any]]:
    true: Counter[int] = Counter()
    predicted: Counter[int] = Counter()
    for (label, answer), count in pairs.items():
        true[label] += count
        predicted[answer] += count

    def results(label: int) -> dict[str, Any]:
        correct = pairs.get((label, label), 0)
        return {
            "name": classes[label],
            "examples": true[label],
            "correct": correct,
            "recall": correct / true[label] if true[label] else None,
            "precision": correct / predicted[label] if predicted[label] else None,
        }

    return [results(label) for label in range(len(classes))]


def draw(pairs: Pairs, classes: list[str], path: Path) -> None:
    """A row for each true class, shaded by the share of it that each class was given."""
    try:
        from PIL import Image, ImageDraw
    except ImportError:
        log.warning("this Python has no Pillow, so %s is not drawn", path.name)
        return
    cells = min(len(classes), _MOST_CELLS)
    counts = np.zeros((cells, cells), np.int64)
    for (label, answer), count in pairs.items():
        counts[label * cells // len(classes), answer * cells // len(classes)] += count
    shares = counts / np.maximum(1, counts.sum(axis=1, keepdims=True))
    names = [_printable(label, name) for label, name in enumerate(classes)] if cells <= _MOST_NAMED else []
    side = _LETTER * max(4, len(str(counts.max())) + 1) if cells <= _MOST_WITH_COUNTS else _LINE
    side = side if names else max(1, 500 // cells)
    margin = 2 * _LINE + _LETTER * max(map(len, names), default=0)
    middle, end = margin + cells * side // 2, margin + cells * side

    picture = Image.new("RGB", (max(end, middle + 5 * _LETTER) + _LINE,) * 2, "white")
    colours = (_WHITE + np.sqrt(shares)[..., None] * (_BLUE - _WHITE)).astype(np.uint8)  # rare errors show
    picture.paste(Image.fromarray(colours.repeat(side, 0).repeat(side, 1)), (margin, margin))

    def write(target: Any, x: float, y: float, text: str, colour: str = "black") -> None:
        ImageDraw.Draw(target).text((x - _LETTER * len(text) // 2, y - _LINE // 2), text, colour)

    # The columns' names are written as the rows' are, on a strip that is then turned.
    strip = Image.new("RGB", (margin, cells * side), "white")
    for row, name in enumerate(names):
        y = row * side + side // 2
        write(picture, margin - 4 - _LETTER * len(name) // 2, margin + y, name)
        write(strip, 4 + _LETTER * len(name) // 2, y, name)
    picture.paste(strip.rotate(90, expand=True), (margin, 0))
    write(picture, middle, _LINE * 2 // 3, "predicted")
    turned = picture.rotate(-90)
    write(turned, picture.height - middle, _LINE * 2 // 3, "true")
    picture = turned.rotate(90)
    for row, column in np.argwhere(counts) if cells <= _MOST_WITH_COUNTS else ():
        x, y = (margin + index * side + side // 2 for index in (column, row))
        write(picture, x, y, str(counts[row, column]), "white" if shares[row, column] > 0.35 else "black")
    ImageDraw.Draw(picture).rectangle((margin - 1, margin - 1, end, end), outline="grey")
    picture.resize((2 * picture.width, 2 * picture.height), 0).save(path)


def _printable(label: int, name: object) -> str:
    """The font has Latin-1 only, so another script's name gives way to its label."""
    text = str(name)[:_LONGEST_NAME]
    return text if text.isprintable() and max(map(ord, text), default=0) < 256 else f"class {label}"
