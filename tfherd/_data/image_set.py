"""Write a data folder of square pictures, with labels or boxes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image

from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._data import data_folder, drawing, fonts, records, splits, survey
from tfherd._data.data_folder import Finding
from tfherd._data.records import Features

_BYTES_AROUND_PIXELS = 64
_LABELLED_ON_A_SHEET, _BOXED_ON_A_SHEET = (8, 6), (4, 4)  # columns and rows
_LARGEST_TILE = 320


@dataclass
class ImageSet:
    """Its lists may grow while it is written."""

    source: Path
    classes: list[str]
    size: int
    channels: int
    skipped: list[Finding] = field(default_factory=list)
    more: Mapping[str, object] = field(default_factory=dict)  # for dataset.json
    _unread: list[Path] = field(default_factory=list)

    def surveyed(self, split: str, name: str, example: Features, group: int | None = None) -> Features:
        """Each example passes through this. `group` is its place on the contact sheet."""
        pixels, labels = (
            cast(bytes, example["img_raw"]),
            cast(list[int], example.get("labels", example.get("label"))),
        )
        self._survey.add(split, name, pixels, labels)
        if self._survey.wants(place := labels[0] if group is None else group):
            picture = Image.frombytes("RGB" if self.channels == 3 else "L", (self.size,) * 2, pixels)
            picture.thumbnail((_LARGEST_TILE,) * 2)
            names, sides = (
                [fonts.name_or_number(self.classes, each) for each in labels],
                example.get("boxes", ()),
            )
            boxes = [
                drawing.NamedBox(box, labels[row], names[row])
                for row, box in enumerate(np.reshape(sides, (-1, 4)).tolist())
            ]
            title = split if "boxes" in example else names[0]
            self._survey.keep(
                place, drawing.Tile(picture, title, name.removeprefix(f"{self.source}/"), boxes)
            )
        return example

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
            about: dict[str, object] = {"size": self.size, "channels": self.channels, "mean_bgr": mean_bgr}
            about |= {"skipped": self.skipped, **self.more, **self._survey.findings()}
            data_folder.describe(folder, self.classes, counts, **about)
            self._survey.write_counts(folder)
            drawing.sheet_of_pictures(self._survey.samples(), self._sheet[0], folder / survey.SHEET)
        data_folder.tell(out, self.classes, counts, f"{self.size}x{self.size}")
        events.say("Mean BGR", " ".join(f"{value:.4f}" for value in mean_bgr))
        data_folder.tell_findings("Skipped", "file", self.skipped)
        self._survey.tell(out)

    @property
    def _sheet(self) -> tuple[int, int]:
        return _BOXED_ON_A_SHEET if self.more.get("content") == "boxes" else _LABELLED_ON_A_SHEET

    @cached_property
    def _survey(self) -> survey.Survey[drawing.Tile]:
        return survey.Survey(self.classes, "picture", self._sheet[0] * self._sheet[1], self._unread)

    def _why_none(self) -> str:
        if not self.skipped:
            return "Put pictures in its class folders."
        first = self.skipped[0]
        cure = "For a list, name the pictures' folder with --root." if first["reason"] == "missing" else ""
        return f"The first, {first['file']}, is {first['reason']}. {cure or 'Check the files.'}"
