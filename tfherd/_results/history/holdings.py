"""Which of a host's results this laptop holds. The files themselves tell, not any note of a fetch."""

import hashlib
import json
import os
import platform
import stat
import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from _tfherd_shared import content
from _tfherd_shared.content import FOLDER
from tfherd._base.cache import write_whole
from tfherd._base.paths import cache_dir
from tfherd._results import checkpoint_files
from tfherd._results.history.survey import File
from tfherd._transport import snapshot

LINK_ENDING = "link"  # of a file that says where a link led


def laptop_id(runs: Path) -> str:
    return hashlib.sha256(os.fsencode(f"{platform.node()} {runs.resolve()}")).hexdigest()[:16]


@dataclass
class _Index:
    by_size: dict[int, list[Path]] = field(default_factory=dict)
    keys: dict[int, dict[str, list[Path]]] = field(default_factory=dict)  # by size, once asked for
    stamps: set[tuple[int, int]] = field(default_factory=set)
    lists: list[Path] = field(default_factory=list)  # of checkpoints


class Holdings:
    def __init__(self, runs: Path, name: str) -> None:
        self._runs, self._name = runs, name
        self._memory = cache_dir() / "results" / f"{laptop_id(runs)}-{name}.json"
        self._hashes = snapshot._remembered(self._memory)
        self._settled: dict[str, str] = {}

    def is_at(self, path: Path, file: File) -> bool:
        if file.key == FOLDER:
            return path.is_dir()
        if path.is_symlink():
            return os.readlink(path) == file.link
        if file.key is None or not path.is_file():
            return False
        found = path.stat()
        if file.checkpoint_list and _is_rewritten(path, file.checkpoint_list):
            return True
        if found.st_size != file.size:
            return False
        return self._key(path, found) == file.key if file.key else found.st_mtime_ns == file.mtime_ns

    def has(self, file: File) -> bool:
        """Under any name, in runs/NAME/ or in a folder that was moved aside from there."""
        with suppress(OSError):
            if file.checkpoint_list and any(self.is_at(path, file) for path in self._index.lists):
                return True
        if file.key == "":
            return (file.size, file.mtime_ns) in self._index.stamps
        return file.key == FOLDER or (file.key is not None and file.key in self._keys(file.size))

    def has_outside_a_model(self, file: File) -> bool:
        """Where no later fetch replaces it."""
        paths = self._keys(file.size).get(file.key or "", [])
        return any(path.relative_to(self._runs).parts[1] != "model" for path in paths)

    def look_again(self) -> None:
        vars(self).pop("_index", None)

    def remember(self) -> None:
        """The hashes of large files, so that they are read once."""
        before = snapshot._remembered(self._memory)
        if self._settled.keys() - before.keys():
            inodes = {stamp.partition(" ")[0] for stamp in self._settled}
            kept = {stamp: each for stamp, each in before.items() if stamp.partition(" ")[0] not in inodes}
            with suppress(OSError):
                write_whole(self._memory, json.dumps(kept | self._settled).encode())

    def _keys(self, size: int) -> dict[str, list[Path]]:
        """Only files that could be the one in question are read."""
        if size not in self._index.keys:
            keys = self._index.keys[size] = {}
            for path in self._index.by_size.get(size, []):
                with suppress(OSError):
                    keys.setdefault(self._key(path, path.lstat()), []).append(path)
        return self._index.keys[size]

    @cached_property
    def _index(self) -> _Index:
        index = _Index()
        for top in [self._runs / self._name, *self._runs.glob(f"{self._name}.*")]:
            for folder, folders, files in os.walk(top):
                if folder == str(top) and ".incoming" in folders:
                    folders.remove(".incoming")
                for path in (Path(folder, name) for name in [*files, *folders]):
                    with suppress(OSError):
                        if stat.S_IFMT((found := path.lstat()).st_mode) in (stat.S_IFREG, stat.S_IFLNK):
                            index.by_size.setdefault(found.st_size, []).append(path)
                            index.stamps.add((found.st_size, found.st_mtime_ns))
                index.lists += [Path(folder, "checkpoint")] * ("checkpoint" in files)
        return index

    def _key(self, path: Path, found: os.stat_result) -> str:
        if path.is_symlink():
            return str(content.key(path.name, content.of(path, found.st_mode)))
        stamp = snapshot._stamp(found)
        is_settled = found.st_ctime_ns < time.time_ns() - snapshot._SETTLED_NANOSECONDS
        sha256 = self._hashes.get(stamp) or content.sha256_of(path)
        self._hashes[stamp] = sha256
        if is_settled and found.st_size >= snapshot._LARGE_BYTES:
            self._settled[stamp] = sha256
        return str(content.key(path.name, sha256))


def _is_rewritten(path: Path, on_host: str) -> bool:
    text = on_host.encode(errors="surrogateescape")
    usable = checkpoint_files.usable_list(text, checkpoint_files.is_in(path.parent))
    return usable is not None and len(usable) == path.stat().st_size and usable == path.read_bytes()
