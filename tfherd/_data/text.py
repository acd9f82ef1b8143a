"""`tfherd prepare text`. The texts wait in a file while they are split and shuffled, so few are in memory."""

import os
import re
import tempfile
from array import array
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._data import data_folder, drawing, fonts, listing, records, splits, survey, text_sources, tokens
from tfherd._data.text_tables import Reading
from tfherd._data.tokens import Tokens, Unit

_MOST_SKIPPED_LISTED = 1000
_SHARE_LEFT_WHOLE = 0.99
_MOST_TOKENS = 1000
_FEWEST_ROWS_JUDGED = 20
_TEXTS_ON_A_SHEET = 32
_UNSPACED = re.compile("[\u3040-\u30ff\u4e00-\u9fff]{5}")  # Chinese or Japanese


class _Spool:
    """Every usable row of the source."""

    def __init__(self, file: BinaryIO, source: text_sources.Source) -> None:
        self._file, self._offsets = file, array("Q", [0])
        self.labels: list[str] = []
        self.splits: dict[str, list[int]] = {}
        self.skipped: list[data_folder.Finding] = []
        self.skipped_count = 0
        with events.bar("Reading") as update:
            for done, (split, path, rows) in enumerate(source.parts):
                for row in rows:
                    if row.problem:
                        self._skip(f"{path}, line {row.line}", row.problem)
                        continue
                    self.splits.setdefault(split, []).append(len(self.labels))
                    self.labels.append(source.label(row.label, path))
                    self._offsets.append(self._offsets[-1] + file.write(row.text.encode()))
                    if len(self.labels) % 1000 == 0:
                        update(done, len(source.parts), f"{len(self.labels):,} rows")
        file.flush()

    def __getitem__(self, row: int) -> bytes:
        return os.pread(self._file.fileno(), self._offsets[row + 1] - self._offsets[row], self._offsets[row])

    def _skip(self, place: str, reason: str) -> None:
        self.skipped_count += 1
        if len(self.skipped) < _MOST_SKIPPED_LISTED:
            self.skipped.append({"file": place, "reason": reason})


def prepare(
    source: Path, out: Path, shares: splits.Shares, reading: Reading | None = None, how: Tokens | None = None
) -> None:
    reading, how = reading or Reading(), how or Tokens()
    found = text_sources.find(source, out, reading, how.own_vocabulary)
    own = how.own_vocabulary and tokens.read_vocabulary(how.own_vocabulary)
    more = tokens.read_vocabulary(how._more_words) if how._more_words else []
    needed = 2 * sum(path.stat().st_size for _, path, _ in found.parts)
    with data_folder.new(out, needed) as folder, tempfile.TemporaryFile(dir=folder) as file:
        spool = _Spool(file, found)
        classes, numbers = found.classes()
        _check_labels(source, spool)
        rows = splits.completed(spool.splits, lambda row: numbers[spool.labels[row]], shares)
        surveyed = _surveyed(spool, rows, classes, numbers, _unread(source, out, found, how))
        surveyed.write_counts(folder)
        drawing.sheet_of_texts(surveyed.samples(), folder / survey.SHEET)
        seen, lengths = _write_records(folder, spool, rows, numbers, how)
        vocabulary = how._extended(own or how.commonest(seen), more)
        (folder / data_folder.VOCABULARY).write_bytes("".join(f"{each}\n" for each in vocabulary).encode())
        counts, longest = {split: len(each) for split, each in rows.items()}, _usual_longest(lengths)
        about = {"content": "text", "by": how.unit, "token_pattern": how.pattern, "max_tokens": longest}
        data_folder.describe(folder, classes, counts, **about, skipped=spool.skipped, **surveyed.findings())
    known = sum(seen[token] for token in vocabulary) / max(1, seen.total())
    data_folder.tell(out, classes, counts, f"texts are cut to {longest:,} {how.unit}s")
    events.say(
        "Tokens", f"{len(vocabulary):,} in {data_folder.VOCABULARY}, which make up {known:.1%} of train"
    )
    data_folder.tell_findings("Skipped", "row", spool.skipped, spool.skipped_count)
    surveyed.tell(out)
    if how.unit is Unit.WORD and sum(bool(_UNSPACED.search(token)) for token in seen) > len(seen) / 4:
        events.warn("This text seems to have no spaces between its words. Prepare it with --by character.")


def _unread(source: Path, out: Path, found: text_sources.Source, how: Tokens) -> list[Path]:
    read = [*(path for _, path, _ in found.parts), found.names_file if found.is_numbered else None]
    others = listing.unread(listing.all_but(out, source), filter(None, read))
    of_words = [path.resolve() for path in (how.own_vocabulary, how._more_words) if path]
    return [path for path in others if path.resolve() not in of_words]


def _surveyed(
    spool: _Spool, rows: dict[str, list[int]], classes: list[str], numbers: dict[str, int], unread: list[Path]
) -> survey.Survey[tuple[int, str, str]]:
    surveyed = survey.Survey[tuple[int, str, str]](classes, "text", _TEXTS_ON_A_SHEET, unread)
    for split, row in ((name, row) for name in splits.NAMES for row in rows[name]):
        text, label = spool[row], numbers[spool.labels[row]]
        surveyed.add(split, "", text, [label])
        if surveyed.wants(label):
            surveyed.keep(label, (label, fonts.name_or_number(classes, label), text.decode()))
    return surveyed


def _check_labels(source: Path, spool: _Spool) -> None:
    train = spool.splits.get("train", [])
    known = {spool.labels[row] for row in train}
    if len(known) < 2:
        why = "".join(f" {each['file']} is {each['reason']}." for each in spool.skipped[:1])
        raise UserError(
            f"{source}: it needs texts of two or more classes to train on.{why} Check the labels."
        )
    if len(train) >= _FEWEST_ROWS_JUDGED and len(known) > len(train) * 0.9:
        raise UserError(
            f"{source}: nearly every row has a label of its own. Name another column with --label."
        )
    for split, rows in spool.splits.items():
        if not any(spool.labels[row] in known for row in rows):
            raise UserError(
                f"{source}: no label in {split} is one of train's; the first is {spool.labels[rows[0]]}. "
                "Mend them, or name the train file alone."
            )


def _write_records(
    folder: Path, spool: _Spool, rows: dict[str, list[int]], numbers: dict[str, int], how: Tokens
) -> tuple[Counter[str], Counter[int]]:
    """Returns how often each token, and each number of tokens in a text, occurs in train."""
    seen, lengths, pattern = Counter[str](), Counter[int](), re.compile(how.pattern)
    total, done = len(spool.labels), 0

    def examples(split: str, update: events.Progress) -> Iterator[records.Features]:
        nonlocal done
        for row in rows[split]:
            text, done = spool[row], done + 1
            if split == "train":
                found = pattern.findall(text.decode().lower())
                seen.update(found)
                lengths[len(found)] += 1
            if done % 1000 == 0:
                update(done, total, f"{done:,} of {total:,} rows")
            yield {"text": text, "label": [numbers[spool.labels[row]]]}

    with events.bar("Preparing") as update:
        for split in splits.NAMES:
            records.write(folder / f"{split}.tfrecords", examples(split, update))
    return seen, lengths


def _usual_longest(lengths: Counter[int]) -> int:
    """Every text is padded to this, so a few long ones must not set it."""
    return max(1, min(_MOST_TOKENS, sorted(lengths.elements())[int(_SHARE_LEFT_WHOLE * lengths.total())]))
