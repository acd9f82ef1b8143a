"""Named boxes on a picture, and sheets of pictures or texts with their labels."""

import colorsys
import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw

from tfherd._data import fonts

_HUE_STEP = 0.381966  # the golden angle, which keeps neighbouring labels apart
_SHEET_WIDTH, _GAP, _LETTER, _LINE = 1280, 8, 13, 17  # pixels
_LABEL_COLUMN, _MOST_LETTERS = 200, 200
_GREY = "#606060"


class NamedBox(NamedTuple):
    box: Sequence[float]  # left, top, right and bottom, as shares of the picture
    label: int
    text: str


class Tile(NamedTuple):
    picture: Image.Image
    title: str
    file: str
    boxes: Sequence[NamedBox] = ()


def draw_boxes(canvas: Image.Image, boxes: Sequence[NamedBox], line: int) -> None:
    """The first box's name lies on top."""
    pen, letter = ImageDraw.Draw(canvas), 6 * line + 2
    places = [[share * side for share, side in zip(x.box, canvas.size * 2, strict=True)] for x in boxes]
    for each, place in zip(boxes, places, strict=True):
        pen.rectangle(place, outline=_colour(each.label), width=line)
    for each, (left, top, *_) in reversed(list(zip(boxes, places, strict=True))):
        wide, high = fonts.width(each.text, letter) + 2 * line, letter + 2 * line
        left, top = max(0, min(left, canvas.width - wide)), max(0, top - high)
        pen.rectangle((left, top, left + wide, top + high), _colour(each.label))
        fonts.write(pen, (left + line, top), each.text, letter, "white")


def sheet_of_pictures(tiles: list[Tile], in_a_row: int, path: Path) -> None:
    side = _SHEET_WIDTH // in_a_row - _GAP
    wide, high = side + _GAP, side + 2 * _LINE + _GAP
    size = (_GAP + wide * min(in_a_row, len(tiles)), _GAP + high * math.ceil(len(tiles) / in_a_row))
    sheet = Image.new("RGB", size, "white")
    for place, tile in enumerate(tiles):
        picture = tile.picture.convert("RGB").resize((side, side), Image.Resampling.BILINEAR)
        draw_boxes(picture, tile.boxes, 2)
        cell = Image.new("RGB", (side, high), "white")
        cell.paste(picture)
        pen = ImageDraw.Draw(cell)
        fonts.write(pen, (0, side + 1), tile.title, _LETTER, "black")
        fonts.write(pen, (0, side + _LINE), _ending(tile.file, side), _LETTER - 2, _GREY)
        sheet.paste(cell, (_GAP + place % in_a_row * wide, _GAP + place // in_a_row * high))
    sheet.save(path)


def sheet_of_texts(rows: list[tuple[int, str, str]], path: Path) -> None:
    """Each row has a label, its name and a text."""
    high = _LINE + _GAP
    sheet = Image.new("RGB", (_SHEET_WIDTH, _GAP + high * len(rows)), "white")
    pen = ImageDraw.Draw(sheet)
    for place, (label, name, text) in enumerate(rows):
        top = _GAP + place * high
        fonts.write(pen, (_GAP, top), name, _LETTER, _colour(label))
        pen.rectangle((_LABEL_COLUMN - _GAP, top, _SHEET_WIDTH, top + high), "white")
        fonts.write(pen, (_LABEL_COLUMN, top), " ".join(text[:_MOST_LETTERS].split()), _LETTER, "black")
    sheet.save(path)


def _ending(file: str, room: int) -> str:
    """As much of a path's end as fits."""
    starts = range(max(0, len(file) - room // 3), len(file))
    endings = ("..." * bool(start) + file[start:] for start in starts)
    return next((each for each in endings if fonts.width(each, _LETTER - 2) <= room), "")


def _colour(label: int) -> tuple[int, ...]:
    return tuple(round(255 * each) for each in colorsys.hsv_to_rgb(label * _HUE_STEP % 1, 0.9, 0.65))
