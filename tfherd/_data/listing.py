"""The files of a user's folder, without what file managers and archives leave there."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from tfherd._base.errors import UserError
from tfherd._data import splits

PICTURE_NAME = re.compile(r"\.(jpe?g|png|bmp|gif|tiff?|webp|p[pg]m)\b", re.IGNORECASE)
_CLUTTER = ("thumbs.db", "desktop.ini", "__macosx", "@eadir")
_OF_LABELS = re.compile(r"\.(txt|xml|jsonl?|[ct]sv|xlsx?|ya?ml|names|labels|lst)$|idx1.ubyte", re.IGNORECASE)
_ABOUT_THE_DATA = {"readme", "license", "licence", "copying", "notice"}


def require(*paths: Path | None) -> None:
    for path in paths:
        if path and not path.exists():
            raise UserError(f"{path}: there is no such file or folder. Check the path.")


def folded(name: str) -> str:
    """The same for names that differ only in case, or in how their letters are encoded."""
    return unicodedata.normalize("NFKC", name).casefold()


def is_clutter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _CLUTTER


def entries(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not is_clutter(path.name))


def files(top: Path, root: Path) -> Iterator[str]:
    """All within `top`, as paths from `root`."""

    def refuse(error: OSError) -> None:
        raise error

    for folder, inner, names in os.walk(top, onerror=refuse):
        inner[:] = sorted(name for name in inner if not is_clutter(name))
        place = Path(folder).relative_to(root)
        yield from (f"{place}/{name}" for name in sorted(names) if not is_clutter(name))


def expanded(paths: list[Path]) -> list[Path]:
    """A folder stands for all the files in it."""
    return [
        file
        for path in paths
        for file in (map(path.joinpath, files(path, path)) if path.is_dir() else [path])
    ]


def all_but(out: Path | None, *tops: Path | None) -> list[Path]:
    """The files in them, but for an earlier data folder that lies within one."""
    found = list(dict.fromkeys(expanded(list(filter(None, tops)))))
    earlier = out and out.resolve()
    folders = {folder for folder in {path.parent for path in found} - {*tops} if folder.resolve() == earlier}
    return [path for path in found if path.parent not in folders]


def within(top: Path, paths: list[Path]) -> list[Path]:
    return [path for path in paths if path.parts[: len(top.parts)] == top.parts]


def is_about_the_data(path: Path) -> bool:
    return bool(_ABOUT_THE_DATA & {*path.name.lower().split(".")})


def unread(paths: Iterable[Path], read: Iterable[Path]) -> list[Path]:
    """Those that may hold labels or splits, and were not read."""
    known = set(read)
    return [x for x in paths if x not in known and _OF_LABELS.search(x.name) and not is_about_the_data(x)]


def by_split(paths: list[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for path in paths:
        if split := splits.named(path.name if path.is_dir() else path.stem):
            if split in found:
                raise UserError(f"{found[split]} and {path} both name the split {split}. Keep one.")
            found[split] = path
    return found
