"""Pictures to be labelled, as records with the very pixels that `prepare images` would give them."""

from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from tfherd._base import events
from tfherd._data import listing, pictures, records


def write(paths: list[Path], out: Path, size: int, channels: int) -> tuple[list[str], list[dict[str, str]]]:
    """A folder stands for all the files in it. Returns the files in the records' order, and those skipped."""
    found = listing.expanded(paths)
    written: list[str] = []
    skipped: list[dict[str, str]] = []

    def examples(update: events.Progress) -> Iterator[tuple[int, bytes]]:
        for done, file in enumerate(found):
            update(done, len(found), f"{done:,} of {len(found):,} pictures")
            try:
                picture = Image.frombytes("RGB", (size, size), pictures.read(file, size))
            except pictures.Unusable as reason:
                skipped.append({"file": str(file), "reason": str(reason)})
            else:
                written.append(str(file))
                yield 0, picture.convert("L" if channels == 1 else "RGB").tobytes()

    with events.bar("Reading") as update:
        records.write_images(out, examples(update))
    return written, skipped
