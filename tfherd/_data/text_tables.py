"""Labelled texts out of a CSV or TSV file, or a file of lines, one at a time."""

import codecs
import csv
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple, TextIO

from tfherd._base.errors import UserError, suggest

_LONGEST_ROW = 1_000_000
_ROWS_SEARCHED = 20  # for the header, which may follow a title
_DELIMITERS = ",\t;|"
_USUAL_TEXTS = ("text", "sentence", "review", "content")
_USUAL_LABELS = ("label", "class", "category", "sentiment")
_NO_LABEL = ("nan", "null", "n/a", "#n/a")
_NUMBER = re.compile(r"([0-9]{1,9})(?:\.0*)?")


@dataclass(frozen=True)
class Reading:
    text_columns: tuple[str, ...] = ()
    label_column: str = ""
    encoding: str = "utf-8"


class Row(NamedTuple):
    line: int
    label: str
    text: str
    problem: str = ""


def lines(path: Path, label: str, encoding: str) -> Iterator[Row]:
    with opened(path, encoding) as file:
        for number, line in enumerate(_lines(file, path), 1):
            if text := line.strip():
                yield Row(number, label, text)


class Table:
    """With a header; or, as DBpedia, with none and a number first in each row."""

    def __init__(self, path: Path, reading: Reading) -> None:
        self._path, self._reading = path, reading
        if path.suffix.lower() in (".json", ".jsonl", ".xlsx", ".xls", ".parquet"):
            raise UserError(f"{path}: this kind of file is not read. Save it as CSV.")
        delimiters = sorted(_DELIMITERS, key=lambda each: each != "\t" or path.suffix.lower() != ".tsv")
        with opened(path, reading.encoding) as file:
            beginning = list(islice(_lines(file, path), _ROWS_SEARCHED))
        tries = {each: [_cells(line, each) for line in beginning] for each in delimiters}
        layouts = [(each, self._header(rows)) for each, rows in tries.items()]
        if not (reading.text_columns or reading.label_column):
            layouts += [(each, self._first_numbered(rows)) for each, rows in tries.items()]
        # With nothing to recognise, commas come last: they are the likeliest to be a part of the text.
        layouts += [(each, self._by_position(tries[each])) for each in "\t|;,"]
        found = next(((each, layout) for each, layout in layouts if layout), None)
        if not found:
            raise UserError(f"{path}: {self._why_not(tries)}")
        self._delimiter, (self._lines_before, self._label, self._texts, self._width) = found

    @property
    def is_numbered(self) -> bool:
        return not self._texts

    def __iter__(self) -> Iterator[Row]:
        for line, cells in self._rows(self._is_quoted()):
            if not any(map(str.strip, cells)):
                continue
            wanted = [cells[at] for at in self._texts if at < len(cells)] if self._texts else cells[1:]
            label, text = "".join(cells[self._label : self._label + 1]).strip(), " ".join(wanted).strip()
            label = "" if label.lower() in _NO_LABEL else label
            number = _NUMBER.fullmatch(label)
            problem = "without a label" if not label else "without text" if not text else ""
            if self._texts and any(map(str.strip, cells[self._width :])):
                problem = "longer than the first row; its text may need quotes"
            elif self.is_numbered and label and not number:
                problem = "without a number for its label"
            yield Row(line, str(int(number[1])) if number else label, text, problem)

    def _is_quoted(self) -> bool:
        """In many TSV files a quote is just a part of the text."""
        try:
            rows = self._rows(True) if self._delimiter == "\t" else ()
            return not any("\n" in cell and "\t" in cell for _, cells in rows for cell in cells)  # whole rows
        except _BadQuotes:
            return False

    def _rows(self, quoted: bool) -> Iterator[tuple[int, list[str]]]:
        csv.field_size_limit(_LONGEST_ROW)
        with opened(self._path, self._reading.encoding) as file:
            reader = csv.reader(
                islice(_lines(file, self._path), self._lines_before, None),
                delimiter=self._delimiter,
                quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
                skipinitialspace=True,
                strict=True,
            )
            line = self._lines_before + 1
            try:
                for cells in reader:
                    yield line, cells
                    line = self._lines_before + reader.line_num + 1
            except csv.Error:
                raise _BadQuotes(
                    f"{self._path}, line {line}: a quote is never closed, or text follows the closing one. "
                    'Within quotes, write " as "".'
                ) from None

    def _header(self, rows: list[list[str]]) -> "_Layout | None":
        reading = self._reading
        for number, cells in enumerate(rows, 1):
            names = [_key(cell) for cell in cells]
            label = reading.label_column or next((name for name in _USUAL_LABELS if name in names), "label")
            texts = reading.text_columns or [next((name for name in _USUAL_TEXTS if name in names), "text")]
            if all(_key(name) in names for name in (label, *texts)):
                return _Layout(
                    number, names.index(_key(label)), [names.index(_key(x)) for x in texts], len(names)
                )
        return None

    def _by_position(self, rows: list[list[str]]) -> "_Layout | None":
        given = (self._reading.label_column, *self._reading.text_columns)
        if len(given) < 2 or not all(each.isdecimal() and int(each) for each in given):
            return None
        (label, *texts), width = (
            (int(each) - 1 for each in given),
            mode([len(cells) for cells in rows if cells] or [0]),
        )
        return _Layout(0, label, texts, width) if max(label, *texts) < width else None

    def _first_numbered(self, rows: list[list[str]]) -> "_Layout | None":
        """Only a title may come before it. A row of several cells is a header that was not understood."""
        for number, cells in enumerate(rows):
            if len(cells) > 1 and _NUMBER.fullmatch(cells[0].strip()):
                return _Layout(number, 0, [], 0)
            if sum(bool(cell.strip()) for cell in cells) > 1 and not cells[0].startswith("#"):
                break
        return None

    def _why_not(self, tries: dict[str, list[list[str]]]) -> str:
        firsts = [next((cells for cells in rows if sum(map(bool, cells)) > 1), []) for rows in tries.values()]
        header = [cell.strip()[:30] for cell in max(firsts, key=len)[:30]]
        if not header:
            return "it has no columns. Name a CSV or TSV file, or a folder with a text file for each class."
        for name in (*self._reading.text_columns, self._reading.label_column):
            if name and _key(name) not in map(_key, header):
                return f"it has no column {name!r}. {suggest(name, header)}"
        return (
            f"its first row is {', '.join(header)}. Name the columns with --text and --label; "
            "with no header, by their numbers from 1."
        )


class _Layout(NamedTuple):
    lines_before: int
    label: int
    texts: list[int]  # none if there is no header
    width: int


class _BadQuotes(UserError):
    pass


def _key(name: str) -> str:
    return name.strip().casefold()


def _cells(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line[:10_000].rstrip()], delimiter=delimiter, skipinitialspace=True), [])


def codec(encoding: str) -> str:
    try:
        "".encode(encoding)  # some codecs, such as hex, are not for text
        return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    except LookupError:
        raise UserError(
            f"--encoding: there is no {encoding!r}. Write one such as latin-1 or gb18030."
        ) from None


@contextmanager
def opened(path: Path, encoding: str) -> Iterator[TextIO]:
    try:
        with path.open(encoding=codec(encoding)) as file:
            yield file
    except UnicodeError:
        raise UserError(
            f"{path}: this is not {encoding} text. Name its --encoding, such as latin-1, gb18030 or utf-16."
        ) from None


def _lines(file: TextIO, path: Path) -> Iterator[str]:
    while line := file.readline(_LONGEST_ROW + 1):
        if "\0" in line:
            raise UnicodeError
        if len(line) > _LONGEST_ROW:
            raise UserError(
                f"{path}: a line is longer than the limit of {_LONGEST_ROW:,} characters. Split it."
            )
        yield line
