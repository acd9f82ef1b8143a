"""`tfherd prepare idx`: files in the format of MNIST."""

import gzip
import math
import re
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from tfherd._base.errors import UserError
from tfherd._data import listing, records, splits
from tfherd._data.image_set import ImageSet

_NAME = re.compile(
    r"(?:[^.].*[-_])?(train|val|test|t10k)[-_.](images|labels)[-_.]idx[13][-_.]ubyte(\.gz)?", re.I
)
_UNSIGNED_BYTES = 8
_LARGEST_FILE = 4_000_000_000

_Example = tuple[int, str, int]  # a label, and the split and row that it came from


def prepare(source: Path, out: Path, shares: splits.Shares) -> None:
    pictures, given = {}, dict[str, list[_Example]]()
    for split, (images, labels) in _files(source).items():
        pictures[split], numbers = _read(images, 3), _read(labels, 1)
        if len(numbers) != len(pictures[split]):
            raise UserError(
                f"{images} has {len(pictures[split]):,} pictures, and {labels} {len(numbers):,} labels. "
                "Get both again."
            )
        side = pictures["train"].shape[1]
        if pictures[split].shape[1:] != (side, side):
            raise UserError(
                f"{images}: its pictures are not {side}x{side}. All must be square, and of one size."
            )
        given[split] = [(label, split, row) for row, label in enumerate(numbers.tolist())]
    examples = splits.completed(given, lambda example: example[0], shares)

    def stream(split: str) -> Iterator[records.Features]:
        for label, origin, row in examples[split]:
            example = records.labelled(label, pictures[origin][row].tobytes())
            yield written.surveyed(split, f"{origin} row {row}", example)

    count = 1 + max((label for split in given.values() for label, _, _ in split), default=0)
    unread = listing.unread((path for path in listing.entries(source) if not _NAME.fullmatch(path.name)), ())
    written = ImageSet(source, [str(label) for label in range(count)], side, channels=1, _unread=unread)
    written.write(out, {split: stream(split) for split in examples}, sum(map(len, examples.values())))


def _files(source: Path) -> dict[str, tuple[Path, Path]]:
    """Images and labels by split, train first."""
    found: dict[tuple[str, str], Path] = {}
    for path in sorted(source.iterdir()) if source.is_dir() else ():
        if (name := _NAME.fullmatch(path.name)) and path.is_file():
            other = found.setdefault((name[1].lower().replace("t10k", "test"), name[2].lower()), path)
            if path.name not in (other.name, f"{other.name}.gz"):
                raise UserError(f"{source}: it holds both {other.name} and {path.name}. Keep one set there.")
    present = [split for split in splits.NAMES if split == "train" or split in dict(found.keys())]
    for split in present:
        for kind, name_end in (("images", "images-idx3-ubyte"), ("labels", "labels-idx1-ubyte")):
            if (split, kind) not in found:
                raise UserError(
                    f"{source}: there is no {split}-{name_end}[.gz] in it. Name the folder that has one."
                )
    return {split: (found[split, "images"], found[split, "labels"]) for split in present}


def _read(path: Path, dimensions: int) -> NDArray[np.uint8]:
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            magic, *shape = struct.unpack(f">{1 + dimensions}I", file.read(4 + 4 * dimensions))
            if magic != _UNSIGNED_BYTES << 8 | dimensions:
                raise UserError(
                    f"{path}: this is no idx{dimensions} file of bytes. If it is packed, end its name in .gz."
                )
            if math.prod(shape) > _LARGEST_FILE:
                raise UserError(f"{path}: it holds more than the limit of 4 GB. Split it.")
            return np.frombuffer(file.read(math.prod(shape) + 1), np.uint8).reshape(shape)
    except (ValueError, EOFError, struct.error, zlib.error, gzip.BadGzipFile):
        raise UserError(f"{path}: it is cut short or damaged. Get it again.") from None
