"""The host's half of tfherd/_transport/parcels.py. It is sent as text, so it imports nothing of ours."""

import glob
import hashlib
import json
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_CHUNK = 1 << 20


def listing(source: Path) -> dict[str, list[int] | None]:
    """The size and time of each file; None for a folder."""
    found = (path for path in source.rglob("*") if not path.is_symlink())
    return {str(path.relative_to(source)): _stamp(path) if path.is_file() else None for path in found}


def begin_alike(source: Path, beginnings: dict[str, tuple[int, str]]) -> list[str]:
    """The files whose first so many bytes have the hash given."""
    alike = []
    for name, (size, sha256) in beginnings.items():
        digest = hashlib.sha256()
        for chunk in _chunks(source / name, 0, size):
            digest.update(chunk)
        if digest.hexdigest() == sha256:
            alike.append(name)
    return alike


def pack(source: Path, pieces: list[tuple[str, int, int]], parcel: Path) -> list[int]:
    """Join pieces of files, each a name, offset and length. Returns the lengths that could be had."""
    parcel.parent.mkdir(parents=True, exist_ok=True)
    with parcel.open("wb") as file:
        return [sum(map(file.write, _chunks(source / name, *span))) for name, *span in pieces]


def in_flux(source: Path, stamps: dict[str, list[int]]) -> list[str]:
    """The files that are open for writing, or have changed since they had these sizes and times."""
    being_written = set()
    for link in glob.iglob("/proc/[0-9]*/fd/*"):
        with suppress(OSError):  # closed since it was listed
            if os.lstat(link).st_mode & stat.S_IWUSR:
                being_written.add(os.readlink(link))
    return [
        name
        for name, stamp in stamps.items()
        if _stamp(source / name) != stamp or os.path.realpath(source / name) in being_written
    ]


def _stamp(path: Path) -> list[int] | None:
    try:
        found = path.lstat()
    except FileNotFoundError:  # an old checkpoint that the trainer has just deleted
        return None
    return [found.st_size, found.st_mtime_ns]


def _chunks(path: Path, offset: int, length: int) -> Iterator[bytes]:
    with suppress(FileNotFoundError), path.open("rb") as file:
        file.seek(offset)
        while chunk := file.read(min(length, _CHUNK)):
            length -= len(chunk)
            yield chunk


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    asked |= {key: Path(asked[key]) for key in ("source", "parcel") if key in asked}
    print(json.dumps(globals()[sys.argv[1]](**asked)))
