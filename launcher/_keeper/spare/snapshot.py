"""The chosen files, held still while they are sent, since tasks may remove them or save over them."""

import io
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from _tfherd_shared.spares import PART
from launcher._store.manifest import Stamp

_CHUNK = 1 << 20
_ROOM_LEFT = 4  # times a file's size, which the chief needs for its next saves


class Changed(Exception):
    """The file of that name, since it was chosen."""


class Snapshot(ExitStack):
    def __init__(self, run: Path) -> None:
        super().__init__()
        self._run = run
        self._copies: BinaryIO | None = None  # one after the other
        self._places: dict[str, tuple[BinaryIO, int, Stamp | None]] = {}

    def add_text(self, name: str, text: bytes) -> None:
        self._places[name] = io.BytesIO(text), 0, None

    def add(self, name: str, stamp: Stamp, grows: bool) -> None:
        """TensorFlow replaces a shard only by renaming, so it is enough to hold that open."""
        try:
            file = self.enter_context((self._run / name).open("rb"))
        except FileNotFoundError:
            raise Changed(name) from None
        part = PART.fullmatch(name)
        self._places[name] = file, 0, None if grows else stamp
        if not (part and part[2].startswith("data")) and self._has_room_for(stamp[0]):
            self._copy(name, stamp[0])
        self.read(name, 0, 0)

    def read(self, name: str, offset: int, size: int) -> bytes:
        file, start, stamp = self._places[name]
        file.seek(start + offset)
        piece = file.read(size)
        now = os.fstat(file.fileno()) if stamp else None
        if len(piece) < size or (stamp and now and (now.st_size, now.st_mtime_ns) != stamp[:2]):
            raise Changed(name)
        return piece

    def _has_room_for(self, size: int) -> bool:
        return shutil.disk_usage(self._run).free > _ROOM_LEFT * size + _CHUNK

    def _copy(self, name: str, size: int) -> None:
        if not self._copies:
            (self._run / "tmp").mkdir(exist_ok=True)
            self._copies = self.enter_context(tempfile.TemporaryFile(dir=self._run / "tmp"))  # noqa: SIM115
        start = self._copies.seek(0, os.SEEK_END)
        for offset in range(0, size, _CHUNK):
            self._copies.write(self.read(name, offset, min(_CHUNK, size - offset)))
        self._places[name][0].close()
        self._places[name] = self._copies, start, None
