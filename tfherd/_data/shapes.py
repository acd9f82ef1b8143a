"""The sample `shapes`: generated pictures of circles, squares and triangles, as a VOC tree."""

import colorsys
import random
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

_PICTURES = 600
_WIDTH, _HEIGHT = 320, 256
_NAMES = ("circle", "square", "triangle")

_Box = tuple[int, int, int, int]


def write(folder: Path, count: int = _PICTURES) -> None:
    chance = random.Random(0)
    for name in ("JPEGImages", "Annotations"):
        (folder / name).mkdir(parents=True)
    for number in range(count):
        picture, objects = _background(chance), ""
        for box in _places(chance):
            name = chance.choice(_NAMES)
            _draw(ImageDraw.Draw(picture), name, box, _colour(chance))
            corners = zip(("xmin", "ymin", "xmax", "ymax"), box, strict=True)
            tags = "".join(f"<{tag}>{value + 1}</{tag}>" for tag, value in corners)
            objects += f"  <object><name>{name}</name><bndbox>{tags}</bndbox></object>\n"
        picture.save(folder / f"JPEGImages/{number:04d}.jpg", quality=90)
        (folder / f"Annotations/{number:04d}.xml").write_text(
            f"<annotation>\n  <filename>{number:04d}.jpg</filename>\n"
            f"  <size><width>{_WIDTH}</width><height>{_HEIGHT}</height></size>\n{objects}</annotation>\n"
        )


def _background(chance: random.Random) -> Image.Image:
    patches = np.frombuffer(chance.randbytes(4 * 5 * 3), np.uint8).reshape(4, 5, 3) // 4 + 180
    return Image.fromarray(patches).resize((_WIDTH, _HEIGHT), Image.Resampling.BICUBIC)


def _colour(chance: random.Random) -> tuple[int, ...]:
    return tuple(
        int(255 * each) for each in colorsys.hsv_to_rgb(chance.random(), 0.8, chance.uniform(0.4, 0.8))
    )


def _places(chance: random.Random) -> list[_Box]:
    """None covers another."""
    boxes: list[_Box] = []
    for _ in range(8):
        side = chance.randint(50, 120)
        x, y = chance.randrange(_WIDTH - side), chance.randrange(_HEIGHT - side)
        if all(
            x > right or left > x + side or y > bottom or top > y + side for left, top, right, bottom in boxes
        ):
            boxes.append((x, y, x + side, y + side))
    return boxes


def _draw(pen: ImageDraw.ImageDraw, name: str, box: _Box, colour: tuple[int, ...]) -> None:
    left, top, right, bottom = box
    if name == "triangle":
        pen.polygon([((left + right) / 2, top), (right, bottom), (left, bottom)], colour)
    else:
        (pen.ellipse if name == "circle" else pen.rectangle)(box, colour)
