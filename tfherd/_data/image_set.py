"""Write a data folder of square pictures, with labels or boxes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

import numpy as np

from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._data import data_folder, records, splits
from tfherd._data.data_folder import Finding
from tfherd._data.records import Features

_BYTES_AROUND_PIXELS = 64


@dataclass
class ImageSet:
    """Its lists may grow while it is written."""

    source: Path
    classes: list[str]
    size: int
    channels: int
    skipped: list[Finding] = field(default_factory=list)
    more: Mapping[str, object] = field(default_factory=dict)  # for dataset.json

    def write(self, out: Path, examples: Mapping[str, Iterable[Features]], expected: int) -> None:
        counts = dict.fromkeys(splits.NAMES, 0)
        sums = np.zeros(self.channels, dtype=np.int64)
        needed = expected * (self.size**2 * self.channels + _BYTES_AROUND_PIXELS)
        cure = "Name a folder on a larger disk, or lower --size."
        with data_folder.new(out, needed, cure) as folder, events.bar("Preparing") as update:

            def counted(split: str) -> Iterator[Features]:
                for example in examples[split]:
                    counts[split] += 1
                    if split == "train":
                        values = np.frombuffer(cast(bytes, example["img_raw"]), np.uint8)
                        sums[:] += [
                            values[at :: self.channels].sum(dtype=np.int64) for at in range(self.channels)
                        ]
                    done = sum(counts.values())
                    update(done, expected, f"{done:,} of {expected:,} pictures")
                    yield example

            for split in splits.NAMES:
                records.write(folder / f"{split}.tfrecords", counted(split))
                if not counts["train"]:
                    raise UserError(f"{self.source}: no picture is left to train on. {self._why_none()}")
            mean_bgr = np.resize(sums[::-1] / (counts["train"] * self.size**2), 3).tolist()
            about = {"size": self.size, "channels": self.channels, "mean_bgr": mean_bgr}
            data_folder.describe(folder, self.classes, counts, **about, skipped=self.skipped, **self.more)
        data_folder.tell(out, self.classes, counts, f"{self.size}x{self.size}")
        events.say("Mean BGR", " ".join(f"{value:.4f}" for value in mean_bgr))
        data_folder.tell_findings("Skipped", "file", self.skipped)

    def _why_none(self) -> str:
        if not self.skipped:
            return "Put pictures in its class folders."
        first = self.skipped[0]
        cure = "For a list, name the pictures' folder with --root." if first["reason"] == "missing" else ""
        return f"The first, {first['file']}, is {first['reason']}. {cure or 'Check the files.'}"
