"""A folder's selected files at one moment, named by their content."""

import hashlib
import json
import os
import stat
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from _tfherd_shared import content
from _tfherd_shared.content import sha256_of as _sha256
from tfherd._base import events, wording
from tfherd._base.cache import write_whole
from tfherd._base.errors import UserError
from tfherd._base.paths import cache_dir

# File times move in ticks, of up to 2 s. A second edit within one tick would leave the same stamp.
_SETTLED_NANOSECONDS = 2_000_000_000
_LARGE_BYTES = 1_000_000
_READERS = 4


@dataclass(frozen=True)
class File:
    sha256: str
    size: int
    executable: bool
    stamp: str


@dataclass(frozen=True)
class Snapshot:
    root: Path
    folders: list[str]
    files: dict[str, File]
    version: str

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files.values())

    def contents(self) -> content.Contents:
        return _contents(self.folders, self.files)

    def check_unchanged(self) -> None:
        for name, file in self.files.items():
            with suppress(FileNotFoundError):
                if _stamp(os.stat(f"{self.root}/{name}")) == file.stamp:
                    continue
            raise UserError(f"{self.root / name} changed while it was being sent. Deploy again.")


def take(root: Path, selected: list[str], whole: bool = True) -> Snapshot:
    """Reads only what was touched since the last snapshot of `root`. A `whole` one forgets other files."""
    memory = cache_dir() / "hashes" / f"{hashlib.sha256(os.fsencode(root)).hexdigest()[:16]}-1.json"
    remembered = _remembered(memory)
    settled_before = time.time_ns() - _SETTLED_NANOSECONDS
    stats = {name: os.stat(f"{root}/{name}") for name in selected if not name.endswith("/")}
    total, done = sum(found.st_size for found in stats.values()), 0
    files: dict[str, File] = {}
    with events.bar(f"Reading {root.name}") as update, _reading_large(root, stats, remembered) as large:
        for name, found in stats.items():
            if found.st_size >= _LARGE_BYTES or not len(files) % 100:
                update(done, total, wording.size(done))
            stamp = _stamp(found)
            sha256 = (
                large[name].result() if name in large else remembered.get(stamp) or _sha256(f"{root}/{name}")
            )
            files[name] = File(sha256, found.st_size, bool(found.st_mode & stat.S_IXUSR), stamp)
            done += found.st_size
    settled = (file for name, file in files.items() if stats[name].st_ctime_ns < settled_before)
    hashes = ({} if whole else remembered) | {file.stamp: file.sha256 for file in settled}
    if hashes != remembered:
        write_whole(memory, json.dumps(hashes).encode())

    folders = [name for name in selected if name.endswith("/")]
    return Snapshot(root, folders, files, content.version(_contents(folders, files)))


def _contents(folders: list[str], files: dict[str, File]) -> content.Contents:
    listed = {name: content.of_a_file(file.sha256, file.executable) for name, file in files.items()}
    return dict.fromkeys(folders, content.FOLDER) | listed


@contextmanager
def _reading_large(
    root: Path, stats: dict[str, os.stat_result], remembered: dict[str, str]
) -> Iterator[dict[str, Future[str]]]:
    """Hashes of the large files that are new, read side by side. Threads would only slow small ones."""
    pool = ThreadPoolExecutor(_READERS)
    try:
        yield {
            name: pool.submit(_sha256, root / name)
            for name, found in stats.items()
            if found.st_size >= _LARGE_BYTES and _stamp(found) not in remembered
        }
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _remembered(memory: Path) -> dict[str, str]:
    try:
        hashes: dict[str, str] = json.loads(memory.read_bytes())
    except (FileNotFoundError, ValueError):  # a power cut can leave it empty
        return {}
    return hashes


def _stamp(found: os.stat_result) -> str:
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
