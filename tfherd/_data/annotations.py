"""One picture's objects, and a PASCAL VOC XML file as annotation tools and people really write it."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from xml.etree import ElementTree

from tfherd._data import text_tables
from tfherd._data.pictures import Unusable

Box = tuple[float, float, float, float]  # left, top, right, bottom

_LARGEST_FILE = 10_000_000
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_DECLARED = re.compile(rb"""<\?xml[^>]*encoding=["']([-\w]+)""")
_PLACES = 2  # of a pixel. YOLO's shares are no finer than that.


@dataclass(frozen=True, slots=True)
class Object:
    name: str
    box: Box
    difficult: bool
    _origin: str = field(default="", compare=False)  # where its file has it, if with other numbers than `box`

    def __str__(self) -> str:
        if self._origin:
            return f"{self.name} ({self._origin})"
        return f"{self.name} at ({', '.join(f'{each:g}' for each in self.box)})"


@dataclass
class Annotation:
    filename: str
    size: tuple[float, float]  # 0 where it gives none
    objects: list[Object] = field(default_factory=list)  # in pixels, counted from 1
    changes: list[str] = field(default_factory=list)
    is_in_shares: bool = False  # of the picture, in place of pixels

    def in_pixels(self, width: int, height: int) -> list[Object]:
        def scaled(given: Object) -> Object:
            left, top, right, bottom = given.box
            edges = (left * width, top * height, right * width, bottom * height)
            return from_edges(given.name, edges, given.difficult, given._origin)

        return list(map(scaled, self.objects)) if self.is_in_shares else self.objects


def from_edges(name: str, edges: Box, difficult: bool, origin: str) -> Object:
    """COCO and YOLO measure from the picture's edge, where VOC counts pixels from 1."""
    (left, right), (top, bottom) = sorted(edges[::2]), sorted(edges[1::2])
    corners = (left + 1, top + 1, max(left + 1, right), max(top + 1, bottom))
    left, top, right, bottom = (round(each, _PLACES) for each in corners)
    return Object(name, (left, top, right, bottom), difficult, origin)


def around(points: list[float]) -> Box:
    """The box of a polygon, whose x and y take turns."""
    return min(points[::2]), min(points[1::2]), max(points[::2]), max(points[1::2])


def read(path: Path, _encoding: str = "") -> Annotation:
    try:
        if path.stat().st_size > _LARGEST_FILE:
            raise Unusable("larger than the limit of 10 MB")
        root = ElementTree.fromstring(_decoded(path.read_bytes().lstrip(), _encoding))
    except OSError as error:
        raise Unusable(error.strerror) from None
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise Unusable(f"not well-formed XML, or in need of an --encoding such as gbk ({error})") from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation" and root.find("object") is None:
        raise Unusable(f"not a VOC annotation: it begins with <{root.tag}>")
    width, height = (_number(root, f"size/{side}") or 0 for side in ("width", "height"))
    found = Annotation(_text(root, "filename").replace("\\", "/").rpartition("/")[2], (width, height))
    for place, element in enumerate(root.iterfind("object"), 1):
        name = _text(element, "name")
        left, top, right, bottom = (_number(element, f"bndbox/{corner}") for corner in _CORNERS)
        if not name:
            found.changes.append(f"dropped object {place}: it has no name")
        elif left is None or top is None or right is None or bottom is None:
            found.changes.append(f"dropped object {place}, {name}: its bndbox lacks a number")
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


def number(text: str) -> float | None:
    try:
        found = float(text.replace(",", "."))
    except ValueError:
        return None
    return found if math.isfinite(found) else None


def _decoded(content: bytes, encoding: str) -> bytes | str:
    """Python's XML parser takes no encoding of several bytes. Files that declare GB2312 hold GBK too."""
    if encoding:
        return content.decode(text_tables.codec(encoding))
    declared = _DECLARED.match(content)
    return content.decode(declared[1].decode().lower().replace("gb2312", "gb18030")) if declared else content


def _text(element: ElementTree.Element, path: str) -> str:
    return " ".join(element.findtext(path, "").split())


def _number(element: ElementTree.Element, path: str) -> float | None:
    return number(_text(element, path))
