"""A detector's answers, in pixels and drawn on the pictures."""

from pathlib import Path

from PIL import Image

from _tfherd_shared.records import Document
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._data import drawing, fonts, pictures

_LEAST_SIDE = 480  # a smaller picture is enlarged, or the labels would hide it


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
    fonts.warn_of_missing(sorted({each["name"] for _, objects in answers for each in objects}))
    return entries


def _scaled(box: list[float], picture: Image.Image) -> list[float]:
    return [round(share * side, 1) for share, side in zip(box, picture.size * 2, strict=True)]


def _drawn(picture: Image.Image, objects: list[Document]) -> Image.Image:
    zoom = max(1, _LEAST_SIDE / max(picture.size))
    canvas = picture.resize((round(picture.width * zoom), round(picture.height * zoom)))
    boxes = [
        drawing.NamedBox(each["box"], each["label"], f"{_name(each)} {each['score']:.0%}") for each in objects
    ]
    drawing.draw_boxes(canvas, boxes, max(2, max(canvas.size) // 300))
    return canvas


def _name(found: Document) -> str:
    return found["name"] if fonts.can_draw(found["name"]) else f"class {found['label']}"
