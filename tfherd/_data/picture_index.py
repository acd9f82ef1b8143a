"""The picture that a label file or a list means. They often name it by a path of another machine."""

from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from tfherd._base.errors import UserError
from tfherd._data import listing, splits


class _Place(NamedTuple):
    folders: tuple[str, ...]
    stem: str
    suffix: str

    @classmethod
    def of(cls, name: str) -> "_Place":
        parts = [each for each in listing.folded(name).replace("\\", "/").split("/") if each.strip(".")]
        *folders, last = parts or [""]
        stem, dot, suffix = last.rpartition(".")
        has_suffix = stem and listing.PICTURE_NAME.fullmatch(dot + suffix)
        return cls(tuple(folders), stem, suffix) if has_suffix else cls(tuple(folders), last, "")


class PictureIndex:
    def __init__(self, root: Path, files: list[Path]) -> None:
        self.root = root
        self.pictures = [path for path in files if listing.PICTURE_NAME.fullmatch(path.suffix)]
        self._places = {path: _Place.of(str(path.relative_to(root))) for path in self.pictures}
        self._by_path: dict[tuple[tuple[str, ...], str], list[Path]] = defaultdict(list)
        self._by_folder: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for path, place in self._places.items():
            self._by_path[place.folders, place.stem].append(path)
            for folder in {"", *place.folders}:
                self._by_folder[folder, place.stem].append(path)
        self._folders = {folder for folder, _ in self._by_folder}

    def find(self, name: str, near: Path = Path(), split: str | None = None) -> list[Path]:
        """Several if it is unclear. `near` is the folder of the file that names it, from the root."""
        wanted, hints = _Place.of(name), _Place.of(f"{near}/_").folders

        def likelihood(path: Path) -> tuple[int, bool, bool]:
            folders = self._places[path].folders
            is_of_the_split = split is not None and split == splits.of_folders(folders)
            return len({*folders} & {*hints}), is_of_the_split, self._places[path].suffix == wanted.suffix

        found = self._exactly(wanted, hints) or self._loosely(wanted)
        best = max(map(likelihood, found), default=None)
        return [path for path in found if likelihood(path) == best]

    def one(self, name: str, within: Path, split: str | None) -> Path | None:
        """For a name in a list, where a guess would put a picture in the wrong split."""
        near = within.parent.relative_to(self.root) if within.is_relative_to(self.root) else Path()
        found = self.find(name, near, split)
        if found[1:]:
            raise UserError(f"{within}: {name} may be {found[0]} or {found[1]}. Write its whole path there.")
        return found[0] if found else None

    def _exactly(self, wanted: _Place, near: tuple[str, ...]) -> list[Path]:
        endings = (wanted.folders[start:] for start in range(max(1, len(wanted.folders))))
        tried = (self._by_path.get((each, wanted.stem)) for each in (near + wanted.folders, *endings))
        return next(filter(None, tried), [])

    def _loosely(self, wanted: _Place) -> list[Path]:
        """Folders that the source lacks do not count. It must be in all the others."""
        known = {*wanted.folders} & self._folders
        fewest = min((self._by_folder.get((each, wanted.stem), []) for each in {"", *known}), key=len)
        return [path for path in fewest if known <= {*self._places[path].folders}]
