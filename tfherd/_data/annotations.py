"""One PASCAL VOC XML file, as annotation tools and people really write them."""

import math
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from tfherd._data.pictures import Unusable

Box = tuple[float, float, float, float]  # left, top, right, bottom

_LARGEST_FILE = 10_000_000
_CORNERS = ("xmin", "ymin", "xmax", "ymax")


@dataclass(frozen=True, slots=True)
class Object:
    name: str
    box: Box
    difficult: bool

    def __str__(self) -> str:
        return f"{self.name} at ({', '.join(f'{each:g}' for each in self.box)})"


@dataclass
class Annotation:
    filename: str
    size: tuple[float, float]  # 0 where it gives none
    objects: list[Object] = field(default_factory=list)  # in pixels, counted from 1
    changes: list[str] = field(default_factory=list)


def read(path: Path) -> Annotation:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise Unusable("larger than the limit of 10 MB")
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except OSError as error:
        raise Unusable(error.strerror) from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Unusable(f"not well-formed XML in UTF-8 ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation" and root.find("object") is None:
        raise Unusable(f"not a VOC annotation: it begins with <{root.tag}>")
    width, height = (_number(root, f"size/{side}") or 0 for side in ("width", "height"))
    found = Annotation(_text(root, "filename").replace("\\", "/").rpartition("/")[2], (width, height))
    for number, element in enumerate(root.iterfind("object"), 1):
        name = _text(element, "name")
        left, top, right, bottom = (_number(element, f"bndbox/{corner}") for corner in _CORNERS)
        if not name:
            found.changes.append(f"dropped object {number}: it has no name")
        elif left is None or top is None or right is None or bottom is None:
            found.changes.append(f"dropped object {number}, {name}: its bndbox lacks a number")
        else:
            difficult = _text(element, "difficult").lower() in ("1", "1.0", "true", "yes")
            found.objects.append(Object(name, (left, top, right, bottom), difficult))
    return found


def mended(given: Object, width: int, height: int) -> tuple[Box | None, list[str]]:
    """Its box as shares of the picture, unless it is dropped; and what was done."""
    (left, right), (top, bottom) = sorted(given.box[::2]), sorted(given.box[1::2])
    if right - left < 1 or bottom - top < 1:
        return None, [f"dropped {given}: it has no area"]
    if left >= width or top >= height or right <= 1 or bottom <= 1:
        return None, [f"dropped {given}: it is outside the picture"]
    changes = [f"swapped the corners of {given}"] if (left, top, right, bottom) != given.box else []
    if left < 0 or top < 0 or right > width or bottom > height:
        changes.append(f"cut {given} at the picture's edge")
    # Pixel 1 spans 0 to 1.
    box = (max(0, left - 1) / width, max(0, top - 1) / height, min(1, right / width), min(1, bottom / height))
    return box, changes


def _text(element: ElementTree.Element, path: str) -> str:
    return " ".join(element.findtext(path, "").split())


def _number(element: ElementTree.Element, path: str) -> float | None:
    try:
        number = float(_text(element, path).replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
