"""Check and unpack an archive on standard input. It is sent as text, so it imports nothing of ours."""

import argparse
import fcntl
import filecmp
import hashlib
import os
import shutil
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import zip_longest
from pathlib import Path
from typing import IO

_CHUNK = 1 << 20
# With this and wide pipes, unpacking takes half the time. BusyBox's tar has no such option.
_LARGE_RECORDS = "--blocking-factor=512"


class Mismatch(Exception):
    pass


def checked_at_the_end(pieces: Iterable[bytes], sha256: str) -> Iterator[bytes]:
    whole = hashlib.sha256()
    for piece in pieces:
        whole.update(piece)
        yield piece
    if whole.hexdigest() != sha256:
        raise Mismatch


def checked_one_by_one(pieces: Iterable[bytes], hashes: list[str]) -> Iterator[bytes]:
    for piece, expected in zip_longest(pieces, hashes):
        if piece is None or hashlib.sha256(piece).hexdigest() != expected:
            raise Mismatch
        yield piece


def kept(pieces: Iterable[bytes], stem: str) -> Iterator[bytes]:
    """Leaves them as STEM.0 and so on, each only when it is whole."""
    for number, piece in enumerate(pieces):
        Path("piece").write_bytes(piece)
        Path("piece").rename(f"{stem}.{number}")
        yield piece


def unpack(pieces: Iterable[bytes], zstd: str, folder: str) -> bool:
    """Reads all pieces even if zstd or tar gives up, since a damaged archive is the likelier cause."""
    knows_it = not subprocess.run(["tar", _LARGE_RECORDS, "--version"], capture_output=True).returncode
    tar = ["tar", *[_LARGE_RECORDS] * knows_it, "-xf", "-", "-C", folder]
    with (
        subprocess.Popen(tar, stdin=subprocess.PIPE) as extracting,
        _widened(extracting.stdin) as to_tar,
        subprocess.Popen([zstd, "-dcq"], stdin=subprocess.PIPE, stdout=to_tar) as expanding,
        suppress(BrokenPipeError),
        _widened(expanding.stdin) as to_zstd,
    ):
        for piece in pieces:
            with suppress(BrokenPipeError):
                to_zstd.write(piece)
    return extracting.returncode == 0


def mend(layer: str, tree: str) -> None:
    """Only what differs is replaced, since a run may be using the rest."""
    for folder, folders, files in os.walk(tree):
        place = Path(layer, os.path.relpath(folder, tree))
        if place.is_symlink() or place.is_file():
            place.unlink()
        place.mkdir(exist_ok=True)
        for name in [*files, *(name for name in folders if Path(folder, name).is_symlink())]:
            new, old = Path(folder, name), place / name
            if old.is_dir() and not old.is_symlink():
                shutil.rmtree(old)
            if new.is_symlink() or not _are_alike(new, old):
                new.replace(old)


def _are_alike(new: Path, old: Path) -> bool:
    return (
        old.is_file() and old.lstat().st_mode == new.stat().st_mode and filecmp.cmp(new, old, shallow=False)
    )


def _widened(pipe: IO[bytes] | None) -> IO[bytes]:
    assert pipe
    with suppress(OSError):  # the user's other pipes have used up the allowance
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _CHUNK)
    return pipe


def main() -> None:
    if sys.argv[1] == "mend":
        mend(*sys.argv[2:])
        return
    parser = argparse.ArgumentParser()
    parser.add_argument("sha256")
    parser.add_argument("piece_bytes", type=int)
    for name in ("--pieces", "--keep", "--zstd", "--into"):
        parser.add_argument(name, default="")
    parser.add_argument("--exit-mismatch", type=int, default=1)
    given = parser.parse_args()
    size = given.piece_bytes if given.pieces or given.keep else _CHUNK
    read, hashes = iter(lambda: sys.stdin.buffer.read(size), b""), given.pieces.split()
    pieces = checked_one_by_one(read, hashes) if hashes else checked_at_the_end(read, given.sha256)
    pieces = kept(pieces, given.keep) if given.keep else pieces
    try:
        if not given.into:
            sum(map(len, pieces))
        elif not unpack(pieces, given.zstd, given.into):
            sys.exit(1)
    except Mismatch:
        print("checksum mismatch", file=sys.stderr)
        sys.exit(given.exit_mismatch)
    except OSError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
