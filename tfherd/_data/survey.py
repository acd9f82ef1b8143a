"""What `prepare` shows of the data, so that wrong labels and leaks are seen before training."""

import csv
import hashlib
import itertools
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Generic, TypeVar

from rich.cells import cell_len

from tfherd._base import events, wording
from tfherd._data import fonts, listing, splits

SHEET, COUNTS = "contact-sheet.png", "counts.csv"
FIRST = -1  # in place of a label: for samples that most need a look

_MOST_CLASSES_LISTED = 200
_MOST_NAMED, _BYTES_NAMED = 5, 40
_MOST_DUPLICATES_KEPT = 1000
_TYPO_SHARE, _TYPO_LIKENESS = 0.05, 0.85  # of the class that it is a typo of
_MARKS = re.compile(r"(?![-.]\d)[\W_]")  # but for a number's own
_T = TypeVar("_T")


class Survey(Generic[_T]):
    """It sees every example, and keeps `most` samples for the contact sheet."""

    def __init__(self, classes: list[str], noun: str, most: int, unread: Sequence[Path] = ()) -> None:
        self._classes, self._noun, self._most, self._unread = classes, noun, most, unread
        self._counts = {split: Counter[int]() for split in splits.NAMES}
        self._first_split: dict[int, str] = {}  # by the content's hash
        self._first_name: dict[int, str] = {}
        self._duplicates: list[list[str]] = []
        self._duplicate_count = 0
        self._samples: dict[int, list[_T]] = defaultdict(list)

    def add(self, split: str, name: str, content: bytes, labels: Sequence[int]) -> None:
        """A text has no `name`, and is told by its beginning."""
        self._counts[split].update(labels)
        digest = int.from_bytes(hashlib.blake2b(content, digest_size=8).digest())
        first = (
            self._first_name.setdefault(digest, name)
            if name
            else repr(content[:_BYTES_NAMED].decode(errors="ignore"))
        )
        if (first_split := self._first_split.setdefault(digest, split)) != split:
            self._duplicate_count += 1
            if len(self._duplicates) < _MOST_DUPLICATES_KEPT:
                self._duplicates.append([f"{first} ({first_split})", f"{name or first} ({split})"])

    def wants(self, group: int) -> bool:
        """Each group, which is usually a label, gets an even share of the sheet."""
        room = self._most // 4 if group == FIRST else math.ceil(self._most / len(self._classes))
        has_a_place = group == FIRST or group in self._samples or len(self._samples) < self._most
        return has_a_place and len(self._samples.get(group, ())) < room

    def keep(self, group: int, sample: _T) -> None:
        self._samples[group].append(sample)

    def samples(self) -> list[_T]:
        def turn(place: tuple[int, int]) -> int:
            return FIRST if place[0] == FIRST else place[1]

        places = [(group, row) for group, kept in self._samples.items() for row in range(len(kept))]
        return [self._samples[group][row] for group, row in sorted(sorted(places, key=turn)[: self._most])]

    def findings(self) -> dict[str, object]:
        """For dataset.json."""
        found = {"duplicates": self._duplicates, "unread": list(map(str, self._unread))}
        return {key: value for key, value in found.items() if value}

    def write_counts(self, folder: Path) -> None:
        with (folder / COUNTS).open("w", encoding="utf-8", errors="replace", newline="") as file:
            csv.writer(file).writerows([["class", *splits.NAMES], *map(self._row, range(len(self._classes)))])

    def tell(self, out: Path) -> None:
        self._tell_counts()
        events.say("Look at", str(out / SHEET))
        fonts.warn_of_missing(self._classes[:_MOST_CLASSES_LISTED])
        totals = sum(self._counts.values(), Counter[int]())
        by_name = {name: totals[label] for label, name in enumerate(self._classes)}
        for twins in itertools.islice(near_twins(by_name), 2 * _MOST_NAMED):
            listed = " and ".join(f"{name!r} ({by_name[name]:,})" for name in twins[:_MOST_NAMED])
            events.warn(f"The labels {listed} are nearly the same. If they are one class, spell them alike.")
        if self._duplicates:
            events.warn(
                f"{wording.counted(self._duplicate_count, f'identical {self._noun}')} in two splits, such as "
                f"{' and '.join(self._duplicates[0])}. Scores will look better than they are, so remove the "
                "copies. See `duplicates` in dataset.json."
            )
        if self._unread:
            more = ", and more in dataset.json" * (len(self._unread) > _MOST_NAMED)
            events.warn(
                f"Not read: {', '.join(map(str, self._unread[:_MOST_NAMED]))}{more}. If you need labels or "
                "splits from there, lay them out as the manual's page Preparing data shows."
            )

    def _row(self, label: int) -> list[object]:
        return [self._classes[label], *(counts[label] for counts in self._counts.values())]

    def _tell_counts(self) -> None:
        """Of very many classes the rarest, since a misspelt label makes a class of its own."""
        by_rarity = sorted(range(len(self._classes)), key=self._counts["train"].__getitem__)
        rows = [self._row(label) for label in sorted(by_rarity[:_MOST_CLASSES_LISTED])]
        cells = [["CLASS", *map(str.upper, splits.NAMES)]]
        cells += [[wording.printable(name), *(f"{count:,}" for count in counts)] for name, *counts in rows]
        widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
        for number, (name, *counts) in enumerate(cells):
            padded = [name + " " * (widths[0] - cell_len(name)), *map(str.rjust, counts, widths[1:])]
            events.say("" if number else "Classes", "  ".join(padded))
        if len(rows) < len(self._classes):
            events.say("", f"These are the rarest. {COUNTS} has all {len(self._classes):,}.")


def near_twins(counts: dict[str, int]) -> Iterator[list[str]]:
    """Names that differ only in case, spaces and marks; and rare names that look like typos."""
    by_letters = defaultdict(list)
    for name in counts:
        by_letters[_MARKS.sub("", listing.folded(name)) or name].append(name)
    yield from (names for names in by_letters.values() if names[1:])
    alone = [names[0] for key, names in by_letters.items() if not re.search(r"\d", key)]
    for name in alone if len(alone) <= _MOST_CLASSES_LISTED else ():
        common = [other for other in alone if counts[name] < _TYPO_SHARE * counts[other]]
        yield from ([other, name] for other in get_close_matches(name, common, 1, _TYPO_LIKENESS))
