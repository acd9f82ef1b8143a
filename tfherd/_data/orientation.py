"""Cameras store a photo as it lay, with an EXIF tag that turns it. Only some labelling tools obey that."""

from enum import StrEnum
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the command line imports Exif, and must start quickly
    from PIL.Image import Image

UPRIGHT = 1
_TAG = 274
_TRANSPOSED, _MIRRORED, _UPENDED = (5, 6, 7, 8), (2, 3, 6, 7), (3, 4, 7, 8)  # in this order


class Exif(StrEnum):
    """What the labelling tool did with the tag."""

    AUTO = "auto"
    APPLY = "apply"
    IGNORE = "ignore"


def of(picture: "Image") -> int:
    tag = picture.getexif().get(_TAG, UPRIGHT)
    return int(tag) if tag in range(2, 9) else UPRIGHT


def is_on_its_side(picture: "Image") -> bool:
    return of(picture) in _TRANSPOSED


def shown_by_size(picture: "Image", said: tuple[float, float]) -> Exif:
    """By the size that the tool wrote down. That tells only for a quarter turn."""
    if not is_on_its_side(picture) or picture.width == picture.height:
        return Exif.AUTO
    return Exif.IGNORE if said == picture.size else Exif.APPLY if said == picture.size[::-1] else Exif.AUTO


def turned(box: tuple[float, float, float, float], tag: int) -> tuple[float, float, float, float]:
    """From shares of the stored picture to shares of the upright one."""
    left, top, right, bottom = (box[1], box[0], box[3], box[2]) if tag in _TRANSPOSED else box
    left, right = (1 - right, 1 - left) if tag in _MIRRORED else (left, right)
    top, bottom = (1 - bottom, 1 - top) if tag in _UPENDED else (top, bottom)
    return left, top, right, bottom
