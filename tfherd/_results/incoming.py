"""Move fetched files from where they arrive to where they belong, but nothing that is half written."""

import os
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from _tfherd_shared.checkpoints import LIST_BEGINS
from _tfherd_shared.spares import GROWS
from tfherd._base.cache import write_whole
from tfherd._results import checkpoint_files
from tfherd._results.folder import move_aside

_CHUNK = 1 << 20


@dataclass
class Settled:
    placed: list[str] = field(default_factory=list)
    broken: list[str] = field(default_factory=list)  # checkpoints, by prefix
    kept: list[Path] = field(default_factory=list)  # where files went that were in the way


class Incoming:
    """What is held back stays in `waiting`, so that the next fetch need not bring all of it again."""

    def __init__(
        self,
        waiting: Path,
        target: Path,
        *,
        may_replace: Callable[[str], bool] = lambda name: True,
        as_they_are: bool = False,
    ) -> None:
        """A file that `may_replace` denies is moved aside. `as_they_are` makes nothing of checkpoints."""
        self._waiting, self._target, self._may_replace = waiting, target, may_replace
        self._kept: list[Path] = []
        for link in [path for path in waiting.rglob("*") if _may_lead_outside(path, waiting)]:
            link.unlink()
        paths = (path for path in waiting.rglob("*") if path.is_symlink() or path.is_file())
        self._names = sorted(str(path.relative_to(waiting)) for path in paths)
        self._checkpoints = {} if as_they_are else self._group_checkpoints()
        self._lists = [name for name in self._names if not as_they_are and self._is_list(name)]
        special = {*self._lists, *(name for parts in self._checkpoints.values() for name in parts)}
        self._ordinary = [name for name in self._names if name not in special]

    def unverifiable(self) -> dict[str, tuple[int, int]]:
        """The size and time of the files of which only their host can tell whether they are finished."""
        graphs = [name for parts in self._checkpoints.values() for name in parts if name.endswith(".meta")]
        names = [*(name for name in self._ordinary if not GROWS.search(name)), *graphs]
        stats = {name: (self._waiting / name).lstat() for name in names}
        return {name: (found.st_size, found.st_mtime_ns) for name, found in stats.items()}

    def settle(self, unfinished: Collection[str] = ()) -> Settled:
        unfinished = set(unfinished)
        for folder, folders, files in os.walk(self._waiting):
            if not (folders or files) and folder != str(self._waiting):
                self._make_folders(f"{os.path.relpath(folder, self._waiting)}/empty")
        settled = Settled(kept=self._kept, placed=[name for name in self._ordinary if name not in unfinished])
        for prefix, parts in self._checkpoints.items():
            if self._is_whole(prefix):
                settled.placed += [name for name in parts if name not in unfinished]
            else:
                settled.broken.append(prefix)
        for name in settled.placed:
            self._place(name)
        settled.placed += [name for name in self._lists if self._place_list(name)]
        for folder, _, _ in os.walk(self._waiting, topdown=False):
            with suppress(OSError):  # it holds something back
                os.rmdir(folder)
        return settled

    def _newest(self, name: str) -> Path:
        """A link that has just arrived may lead to a file that came earlier."""
        waiting = self._waiting.resolve()
        path = Path(os.path.realpath(waiting / name))
        came_earlier = path.is_relative_to(waiting) and not path.exists()
        return self._target / path.relative_to(waiting) if came_earlier else path

    def _group_checkpoints(self) -> dict[str, list[str]]:
        groups: dict[str, list[str]] = {}
        for name in self._names:
            if part := checkpoint_files.PART.fullmatch(name):
                groups.setdefault(part[1], []).append(name)
            elif self._is_v1(name):
                groups.setdefault(name, []).append(name)
        return {prefix: parts for prefix, parts in groups.items() if self._is_checkpoint(prefix, parts)}

    def _is_v1(self, name: str) -> bool:
        """One that was cut short is known by the one that it would replace."""
        return any(checkpoint_files.is_v1(root / name) for root in (self._waiting, self._target))

    def _is_checkpoint(self, prefix: str, parts: list[str]) -> bool:
        indexes = (root / f"{prefix}.index" for root in (self._waiting, self._target))
        has_data = any(not name.endswith((".index", ".meta")) for name in parts)
        return has_data or any(map(checkpoint_files.is_index, indexes))

    def _is_whole(self, prefix: str) -> bool:
        return checkpoint_files.is_whole(lambda ending: self._newest(prefix + ending))

    def _is_list(self, name: str) -> bool:
        copies = (root / name for root in (self._waiting, self._target) if Path(name).name == "checkpoint")
        return any(_begins(copy, LIST_BEGINS) for copy in copies)

    def _place(self, name: str) -> None:
        new, old = self._waiting / name, self._target / name
        self._make_folders(name)
        is_folder = old.is_dir() and not old.is_symlink()
        must_stay = is_folder or (os.path.lexists(old) and not self._may_replace(name))
        grows = GROWS.search(name)
        is_continued = (must_stay or grows) and _begins_with(new, old)
        if must_stay and not is_continued:
            self._kept.append(move_aside(old, "earlier"))
        if grows and is_continued:
            _extend(old, new)
            new.unlink()
        else:
            new.replace(old)

    def _make_folders(self, name: str) -> None:
        """Real ones: nothing is written through a link, whatever an earlier fetch brought."""
        self._target.mkdir(parents=True, exist_ok=True)
        for folder in (self._target / parent for parent in reversed(Path(name).parents[:-1])):
            if folder.is_symlink() or folder.is_file():
                self._kept.append(move_aside(folder, "earlier"))
            folder.mkdir(exist_ok=True)

    def _place_list(self, name: str) -> bool:
        new, old = self._waiting / name, self._target / name
        text = self._newest(name).read_bytes() if self._newest(name).is_file() else b""
        usable = checkpoint_files.usable_list(text, checkpoint_files.is_in(old.parent))
        new.unlink()
        if usable is None or (old.exists() and old.read_bytes() == usable):
            return False
        self._make_folders(name)
        write_whole(old, usable)
        return True


def _may_lead_outside(path: Path, root: Path) -> bool:
    """A `..` after a name could climb out of another link."""
    if not path.is_symlink():
        return False
    parts = Path(os.readlink(path)).parts
    climbs = parts.count("..")
    return parts[:1] == ("/",) or ".." in parts[climbs:] or climbs >= len(path.relative_to(root).parts)


def _begins(path: Path, start: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start)) == start


def _begins_with(new: Path, old: Path) -> bool:
    if not old.is_file() or old.is_symlink() or new.is_symlink():
        return False
    with old.open("rb") as shorter, new.open("rb") as longer:
        return all(longer.read(len(chunk)) == chunk for chunk in iter(lambda: shorter.read(_CHUNK), b""))


def _extend(old: Path, new: Path) -> None:
    """Append the rest of `new` to `old`, since TensorBoard or `tail -f` may have that open."""
    with old.open("ab") as shorter, new.open("rb") as longer:
        longer.seek(shorter.tell())
        shutil.copyfileobj(longer, shorter)
    shutil.copystat(new, old)
