"""`tfherd prepare images`."""

from collections.abc import Iterator
from functools import partial
from operator import itemgetter
from pathlib import Path

from tfherd._data import decoders, picture_sources, pictures, records, splits
from tfherd._data.image_set import ImageSet


def prepare(source: Path, out: Path, size: int, shares: splits.Shares, root: Path | None = None) -> None:
    found = picture_sources.find(source, root, out)
    examples = splits.completed(found.splits, itemgetter(1), shares)
    skipped = [{"file": name, "reason": "in no class folder"} for name in found.unlabelled]
    with decoders.pool() as pool:

        def usable(split: str) -> Iterator[records.Features]:
            read = partial(_read, found.root, size)
            for (name, label), outcome in decoders.decoded(pool, read, examples[split], size):
                if isinstance(outcome, bytes):
                    yield written.surveyed(split, name, records.labelled(label, outcome))
                else:
                    skipped.append({"file": name, "reason": str(outcome)})

        written = ImageSet(source, found.classes, size, 3, skipped, {}, found._unread)
        written.write(out, {split: usable(split) for split in examples}, sum(map(len, examples.values())))


def _read(root: Path, size: int, example: picture_sources.Example) -> bytes:
    return pictures.read(root / example[0], size)
