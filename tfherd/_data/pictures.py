"""A picture file as square RGB pixels, the way a viewer would show it."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from tfherd._data import orientation

_TOO_MANY_PIXELS = 100_000_000
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "JPEG2000", "AVIF")  # none starts a program

Image.MAX_IMAGE_PIXELS = None  # our own limit is checked before any pixel is read


class Unusable(Exception):
    """The message is the reason."""


def read(path: Path, size: int) -> bytes:
    with opened(path) as picture:
        return square(picture, size)


def square(picture: Image.Image, size: int, turned: bool = True) -> bytes:
    picture.draft(None, (2 * size, 2 * size))  # a large JPEG then decodes several times faster
    seen = upright(picture) if turned else _as_rgb(picture)
    return seen.resize((size, size), Image.Resampling.BILINEAR).tobytes()


def upright(picture: Image.Image) -> Image.Image:
    ImageOps.exif_transpose(picture, in_place=True)
    return _as_rgb(picture)


def lies_on_its_side(picture: Image.Image) -> bool:
    return orientation.is_on_its_side(picture)


@contextmanager
def opened(path: Path) -> Iterator[Image.Image]:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=_FORMATS) as picture:
            if picture.width * picture.height >= _TOO_MANY_PIXELS:
                raise Unusable(f"too large: {picture.width}x{picture.height} is 100 megapixels or more")
            yield picture
    except FileNotFoundError:
        raise Unusable("missing") from None
    except UnidentifiedImageError:
        raise Unusable("not a picture, or its beginning is damaged") from None
    except Unusable:
        raise
    except Exception as error:  # Pillow's decoders raise many kinds on a damaged file
        raise Unusable(getattr(error, "strerror", None) or f"truncated or damaged ({error})") from None


def _as_rgb(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):  # Pillow would clip these at 255, not scale them
        values = np.asarray(picture, dtype=np.float32)
        white = 65535 if picture.mode != "F" else 1 if np.nanmax(values) <= 1 else 255
        picture = Image.fromarray(np.nan_to_num(values * (255 / white)).round().clip(0, 255).astype(np.uint8))
    if picture.has_transparency_data:
        picture = Image.alpha_composite(Image.new("RGBA", picture.size, "white"), picture.convert("RGBA"))
    return picture.convert("RGB")
