"""Write a data folder of labelled pictures. It appears only when it is whole."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tfherd import events, wording
from tfherd.data import records, splits
from tfherd.errors import UserError

_FORMAT = 1
_BYTES_AROUND_PIXELS = 64
_MOST_SKIPPED_SHOWN = 10


@dataclass
class ImageSet:
    source: Path
    classes: list[str]
    size: int
    channels: int
    skipped: list[dict[str, str]] = field(default_factory=list)  # may grow while it is written

    def write(self, out: Path, examples: Mapping[str, Iterable[tuple[int, bytes]]], expected: int) -> None:
        """`examples` are labels and pixels, by split."""
        counts = dict.fromkeys(splits.NAMES, 0)
        sums = np.zeros(self.channels, dtype=np.int64)
        needed = expected * (self.size**2 * self.channels + _BYTES_AROUND_PIXELS)
        with _new_folder(out, needed) as folder, events.bar("Preparing") as update:

            def counted(split: str) -> Iterator[tuple[int, bytes]]:
                for label, pixels in examples[split]:
                    counts[split] += 1
                    if split == "train":
                        values = np.frombuffer(pixels, np.uint8)
                        sums[:] += [
                            values[at :: self.channels].sum(dtype=np.int64) for at in range(self.channels)
                        ]
                    done = sum(counts.values())
                    update(done, expected, f"{done:,} of {expected:,} pictures")
                    yield label, pixels

            for split in splits.NAMES:
                records.write_images(folder / f"{split}.tfrecords", counted(split))
                if not counts["train"]:
                    raise UserError(f"{self.source}: no picture is left to train on. {self._why_none()}")
            mean_bgr = np.resize(sums[::-1] / (counts["train"] * self.size**2), 3).tolist()
            about = {"format": _FORMAT, "classes": self.classes, "counts": counts, "size": self.size}
            about |= {"channels": self.channels, "mean_bgr": mean_bgr, "skipped": self.skipped}
            (folder / "dataset.json").write_text(json.dumps(about, indent=2) + "\n")
        self._tell(out, counts, mean_bgr)

    def _why_none(self) -> str:
        if not self.skipped:
            return "Put pictures in its class folders."
        first = self.skipped[0]
        cure = "For a list, name the pictures' folder with --root." if first["reason"] == "missing" else ""
        return f"The first, {first['file']}, is {first['reason']}. {cure or 'Check the files.'}"

    def _tell(self, out: Path, counts: dict[str, int], mean_bgr: list[float]) -> None:
        shares = ", ".join(f"{count:,} {split}" for split, count in counts.items())
        events.say("Wrote", f"{out}/: {shares}; {len(self.classes):,} classes; {self.size}x{self.size}")
        events.say("Mean BGR", " ".join(f"{value:.4f}" for value in mean_bgr))
        if self.skipped:
            events.say("Skipped", f"{wording.counted(len(self.skipped), 'file')}, listed in dataset.json")
        for skipped in self.skipped[:_MOST_SKIPPED_SHOWN]:
            events.say("", f"{skipped['file'].encode(errors='replace').decode()}: {skipped['reason']}")


@contextmanager
def _new_folder(out: Path, needed: int) -> Iterator[Path]:
    """An earlier dataset in `out` stays until the new one is whole. Other files there stay for good."""
    if out.exists() and not out.is_dir():
        raise UserError(f"{out}: this is a file. Name a folder for the output.")
    if (
        any((out / f"{split}.tfrecords").exists() for split in splits.NAMES)
        and not (out / "dataset.json").exists()
    ):
        raise UserError(f"{out}: it holds TFRecords that tfherd did not make. Name another folder.")
    nearest = next(folder for folder in [out, *out.absolute().parents] if folder.is_dir())
    if (free := shutil.disk_usage(nearest).free) < needed:
        raise UserError(
            f"{out}: the records need {wording.size(needed)}, and its disk has {wording.size(free)} left. "
            "Name a folder on a larger disk, or lower --size."
        )
    with tempfile.TemporaryDirectory(dir=nearest, prefix=".preparing-") as scratch:
        folder = Path(scratch, "data")
        folder.mkdir()
        yield folder
        out.parent.mkdir(parents=True, exist_ok=True)
        if not out.exists():
            folder.rename(out)
            return
        for file in sorted(folder.iterdir(), reverse=True):  # dataset.json last
            file.replace(out / file.name)
