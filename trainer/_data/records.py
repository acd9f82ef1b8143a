"""A TFRecord file, read in any order."""

from __future__ import annotations

import os
import struct
from array import array
from pathlib import Path
from typing import Iterator

from trainer._base.errors import CannotTrain

_HEADER = 12  # the length and its checksum
_FOOTER = 4  # the data's checksum


class RecordFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = path.open("rb", buffering=0)
        self._offsets = array("Q", [0])
        size = path.stat().st_size
        while self._offsets[-1] + _HEADER <= size:
            (length,) = struct.unpack("<Q", os.pread(self._file.fileno(), 8, self._offsets[-1]))
            self._offsets.append(self._offsets[-1] + _HEADER + min(length, size) + _FOOTER)
        if size == 0 or self._offsets[-1] != size:
            raise CannotTrain(
                f"{path} is empty, cut short or not an uncompressed TFRecord file. Make it again."
            )

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, index: int) -> bytes:
        start = self._offsets[index] + _HEADER
        return os.pread(self._file.fileno(), self._offsets[index + 1] - _FOOTER - start, start)

    def batches(self, size: int) -> Iterator[range]:
        """The numbers of all records in order; the last batch may be short."""
        return (range(start, min(start + size, len(self))) for start in range(0, len(self), size))


def of_split(folder: Path, split: str) -> RecordFile:
    splits = ["test", "val"] if split == "auto" else [split]
    for found in filter(None, (if_any(folder / f"{each}.tfrecords") for each in splits)):
        return found
    raise CannotTrain(
        f"{folder} has no examples in {' or '.join(f'{each}.tfrecords' for each in splits)}. "
        "Choose another split, or other data."
    )


def if_any(path: Path) -> RecordFile | None:
    return RecordFile(path) if path.is_file() and path.stat().st_size else None
