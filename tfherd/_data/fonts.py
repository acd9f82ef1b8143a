"""Text in any script, drawn with whichever of this machine's fonts has its letters."""

import logging
from contextlib import suppress
from functools import cache
from itertools import groupby
from pathlib import Path

from PIL import ImageDraw, ImageFont

from tfherd._base import events, wording

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont
Colour = str | tuple[int, ...]

_BUILT_IN = ""  # Pillow's own, which has ASCII
_MOST_NAMED = 3


def name_or_number(classes: list[str], label: int) -> str:
    return classes[label] if can_draw(classes[label]) else f"class {label}"


def warn_of_missing(names: list[str]) -> None:
    if lacking := [name for name in names if not can_draw(name)]:
        events.warn(
            f"No font on this machine has the letters of {', '.join(lacking[:_MOST_NAMED])}, so such classes "
            "are drawn by their numbers. Install a font for that language, such as one of Noto's."
        )


def can_draw(text: str) -> bool:
    return all(_file_for(letter) is not None for letter in wording.printable(text))


def width(text: str, size: int) -> float:
    return sum(font.getlength(run) for run, font in _runs(text, size))


def write(pen: ImageDraw.ImageDraw, at: tuple[float, float], text: str, size: int, colour: Colour) -> None:
    """`at` is the top left corner."""
    left, top = at
    for run, font in _runs(text, size):
        pen.text((left, top + size), run, colour, font, anchor="ls")  # on one baseline, whatever the font
        left += font.getlength(run)


def _runs(text: str, size: int) -> list[tuple[str, Font]]:
    """One font for all of it where there is one, since letters join and reorder only within a run."""
    text = wording.printable(text)
    if (file := _file_for(text)) is not None:
        return [(text, _sized(file, size))]
    runs = groupby(text, lambda letter: _file_for(letter) or _BUILT_IN)
    return [("".join(letters), _sized(file, size)) for file, letters in runs]


@cache
def _sized(file: str, size: int) -> Font:
    return ImageFont.truetype(file, size) if file else ImageFont.load_default(size)


@cache
def _file_for(text: str) -> str | None:
    if text.isascii():
        return _BUILT_IN
    return next((file for file in _installed() if _has(file, text)), None)


def _has(file: str, text: str) -> bool:
    from matplotlib import font_manager

    with suppress(OSError, RuntimeError, ValueError):  # a damaged font, or one of fixed pictures
        font = font_manager.get_font(file)
        return all(font.get_char_index(ord(letter)) for letter in text) and bool(_sized(file, 13))
    return False


@cache
def _installed() -> list[str]:
    """Upright sans serif fonts first. A "last resort" font has a box for every letter."""
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it tells of its font cache
    import matplotlib
    from matplotlib import font_manager

    def rank(file: str) -> tuple[bool, bool, str]:
        name = Path(file).name.lower()
        return any(each in name for each in ("bold", "italic", "oblique", "mono")), "sans" not in name, name

    found = (file for file in font_manager.findSystemFonts() if "lastresort" not in file.lower())
    return [f"{matplotlib.get_data_path()}/fonts/ttf/DejaVuSans.ttf", *sorted(found, key=rank)]
