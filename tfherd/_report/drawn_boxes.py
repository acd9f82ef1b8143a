"""A detector's answers, in pixels and drawn on the pictures."""

import colorsys
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

from _tfherd_shared.records import Document
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._data import pictures

_LEAST_SIDE = 480  # a smaller picture is enlarged, or the labels would hide it
_HUE_STEP = 0.381966  # the golden angle, which keeps neighbouring labels apart


def draw_all(answers: list[tuple[str, list[Document]]], folder: Path) -> list[Document]:
    """Each answer is a file and its objects, with boxes as shares. Returns entries for predictions.json."""
    folder.mkdir()
    entries = []
    with events.bar("Drawing") as update:
        for number, (file, objects) in enumerate(answers):
            update(number, len(answers), f"{number:,} of {len(answers):,} pictures")
            try:
                with pictures.opened(Path(file)) as opened:
                    picture = pictures.upright(opened)
            except pictures.Unusable as reason:
                raise UserError(f"{file} is now {reason}. Try again.") from None
            target = folder / f"{Path(file).stem}.jpg"
            while target.exists():
                target = target.with_stem(f"{target.stem}-{number}")
            _drawn(picture, objects).save(target, quality=92, subsampling=0)
            in_pixels = [{**each, "box": _scaled(each["box"], picture)} for each in objects]
            entries.append({"file": file, "drawn": f"{folder.name}/{target.name}", "objects": in_pixels})
    return entries


def _scaled(box: list[float], picture: Image.Image) -> list[float]:
    return [round(share * side, 1) for share, side in zip(box, picture.size * 2, strict=True)]


def _drawn(picture: Image.Image, objects: list[Document]) -> Image.Image:
    zoom = max(1, _LEAST_SIDE / max(picture.size))
    canvas = picture.resize((round(picture.width * zoom), round(picture.height * zoom)))
    pen, line = ImageDraw.Draw(canvas), max(2, max(canvas.size) // 300)
    font = ImageFont.load_default(6 * line + 2)
    for each in objects:
        pen.rectangle(_scaled(each["box"], canvas), outline=_colour(each["label"]), width=line)
    for each in reversed(objects):  # the likeliest on top
        name = each["name"] if each["name"].isascii() else f"class {each['label']}"  # the font has no more
        text, (left, top, *_) = f"{name} {each['score']:.0%}", _scaled(each["box"], canvas)
        wide, high = font.getlength(text) + 2 * line, 8 * line + 2
        left, top = max(0, min(left, canvas.width - wide)), max(0, top - high)
        pen.rectangle((left, top, left + wide, top + high), _colour(each["label"]))
        pen.text((left + line, top), text, "white", font)
    return canvas


def _colour(label: int) -> tuple[int, ...]:
    return tuple(round(255 * each) for each in colorsys.hsv_to_rgb(label * _HUE_STEP % 1, 0.9, 0.65))
