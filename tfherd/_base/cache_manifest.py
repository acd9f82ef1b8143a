"""The manifest of an entry in the laptop's cache: each file's hash, size and time, kept beside the entry."""

import json
import os
from contextlib import suppress
from pathlib import Path

from _tfherd_shared import content

Files = dict[str, tuple[str, int, int]]

_FORMAT = 1


def of_folder(entry: Path, hashes: dict[str, str] | None = None) -> Files:
    """Python writes its bytecode anew, so that is left out."""
    files = {}
    for folder, folders, names in os.walk(entry):
        folders[:] = [name for name in folders if name != "__pycache__"]
        for path in (Path(folder, name) for name in [*names, *folders]):
            if path.is_symlink() or path.is_file():
                name, has = str(path.relative_to(entry)), path.lstat()
                files[name] = ((hashes or {}).get(name) or _content(path), has.st_size, has.st_mtime_ns)
    return files


def encoded(files: Files) -> bytes:
    return json.dumps({"format": _FORMAT, "files": files}).encode()


def path_of(entry: Path) -> Path:
    return Path(f"{entry}.manifest")


def read(entry: Path) -> Files | None:
    with suppress(OSError, ValueError, LookupError):
        return {
            name: (file[0], file[1], file[2])
            for name, file in json.loads(path_of(entry).read_bytes())["files"].items()
        }
    return None


def compare(entry: Path, listed: Files) -> tuple[list[str], Files]:
    """The files that are lost or changed, and the new stamps of those that were only touched."""
    damaged, touched = [], {}
    for name, (wanted, size, modified) in listed.items():
        try:
            has = os.lstat(f"{entry}/{name}")
            if (has.st_size, has.st_mtime_ns) == (size, modified):
                continue
            if _content(entry / name) == wanted:
                touched[name] = (wanted, has.st_size, has.st_mtime_ns)
                continue
        except OSError:
            pass
        damaged.append(name)
    return damaged, touched


def _content(path: Path) -> str:
    return content.of(path, path.lstat().st_mode).rstrip(content.EXECUTABLE)
