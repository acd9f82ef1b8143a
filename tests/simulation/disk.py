"""A disk in memory, with as much of `Path` as the launcher uses. It can be full, be wiped, and lose power."""

import errno
import io
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import NamedTuple

from tests.simulation import kernel

_SECONDS_UNTIL_FLUSHED = 5.0


class Stat(NamedTuple):
    st_size: int
    st_mtime: float
    st_mtime_ns: int = 0
    st_atime_ns: int = 0


class Disk:
    def __init__(self, around_a_write: Callable[[], None]) -> None:
        self.around_a_write = around_a_write
        self.is_full = self.was_wiped = False
        self.changes: list[tuple[float, Path, bytes | None]] = []  # with what the file held before
        self.root = Path(self, None, "")
        self.root.is_folder = True

    def wipe(self) -> None:
        self.was_wiped = True
        self.changes.clear()
        for path in self.root.all_below():
            path.content, path.is_folder = None, False

    def lose_power(self) -> None:
        """The last seconds' changes are undone, but for those that were flushed."""
        while self.changes and self.changes[-1][0] > kernel.current.now - _SECONDS_UNTIL_FLUSHED:
            _, path, path.content = self.changes.pop()

    def flush(self) -> None:
        self.changes.clear()


class Path:
    """There is one object for each path, which holds the file too."""

    def __init__(self, disk: Disk, parent: "Path | None", name: str) -> None:
        self.disk, self.parent, self.name = disk, parent, name
        self.parents: list[Path] = [parent, *parent.parents] if parent else []
        self.content: bytes | None = None
        self.is_folder, self.written_at = False, 0.0
        self._text = f"{parent}/{name}" if parent else ""
        self._children: dict[str, Path] = {}

    def __truediv__(self, name: str) -> "Path":
        if name not in self._children:
            first, _, rest = name.partition("/")
            if rest:
                return self / first / rest
            self._children[name] = Path(self.disk, self, name)
        return self._children[name]

    def __str__(self) -> str:
        return self._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __lt__(self, other: "Path") -> bool:
        return self._text < other._text

    def with_name(self, name: str) -> "Path":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "Path":
        return self.with_name(self.name.partition(".")[0] + suffix)

    def is_relative_to(self, other: "Path") -> bool:
        return other is self or other in self.parents

    def exists(self) -> bool:
        return self.is_folder or self.content is not None

    def is_file(self) -> bool:
        return self.content is not None

    def stat(self) -> Stat:
        return Stat(0 if self.is_folder else len(self.read_bytes()), self.written_at)

    def glob(self, pattern: str) -> list["Path"]:
        first, _, rest = pattern.partition("/")
        found = [path for name, path in self._children.items() if path.exists() and fnmatchcase(name, first)]
        return [inner for path in found for inner in path.glob(rest)] if rest else found

    def all_below(self) -> list["Path"]:
        return [each for path in self._children.values() for each in [path, *path.all_below()]]

    def mkdir(self, parents: bool = False, exist_ok: bool = False) -> None:
        if not self.is_folder:
            if parents:
                self.parent.mkdir(parents=True)
            self._need_room()
            self.is_folder = True

    def read_bytes(self) -> bytes:
        if self.content is None:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", self._text)
        return self.content

    def read_text(self, errors: str = "") -> str:
        return self.read_bytes().decode()

    def write_bytes(self, content: bytes) -> None:
        self._need_room()
        self._change(content)

    def touch(self) -> None:
        self.write_bytes(b"")

    @contextmanager
    def open(self, mode: str) -> Iterator[io.IOBase]:
        """To add a byte to a file, or to write over it. Neither needs room."""
        before = self.read_bytes() if mode == "r+" else self.content or b""
        if self.content is None:
            self._need_room()
        file = io.StringIO() if mode == "r+" else io.BytesIO()
        yield file
        self._change(file.getvalue().encode() if mode == "r+" else before + file.getvalue())

    def replace(self, target: "Path") -> None:
        self.disk.around_a_write()
        target._change(self.read_bytes())
        self._change(None)
        self.disk.around_a_write()

    def unlink(self, missing_ok: bool = False) -> None:
        if not missing_ok:
            self.read_bytes()
        self._change(None)

    def _need_room(self) -> None:
        if not self.parent.is_folder:
            raise FileNotFoundError(errno.ENOENT, "No such file or directory", self._text)
        if self.disk.is_full:
            raise OSError(errno.ENOSPC, "No space left on device")

    def _change(self, content: bytes | None) -> None:
        self.written_at = kernel.current.now
        self.disk.changes.append((self.written_at, self, self.content))
        self.content = content
