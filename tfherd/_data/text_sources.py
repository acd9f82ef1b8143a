"""Find the labelled texts in a table, a folder of tables, or a file for each class."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from tfherd._base.errors import UserError
from tfherd._data import listing, text_tables
from tfherd._data.text_tables import Reading, Row, Table

_TABLES = (".csv", ".tsv")
_MOST_CLASSES = 10_000


@dataclass
class Source:
    parts: list[tuple[str, Path, Iterable[Row]]]  # a split, a file and its rows
    is_numbered: bool = False  # from 1
    names_file: Path | None = None  # of the numbered classes
    encoding: str = Reading.encoding
    _spellings: dict[str, str] = field(default_factory=dict)

    def label(self, spelt: str, path: Path) -> str:
        """In the spelling that came first."""
        label = self._spellings.setdefault(listing.folded(spelt), spelt)
        if len(self._spellings) > _MOST_CLASSES or (self.is_numbered and int(label) > _MOST_CLASSES):
            raise UserError(
                f"{path}: its labels go past the limit of {_MOST_CLASSES:,} classes. Check the column."
            )
        return label

    def classes(self) -> tuple[list[str], dict[str, int]]:
        """Once all rows are read: the names, and the number that each label gets."""
        labels = sorted(
            self._spellings.values(), key=lambda x: (int(x) if x.isdecimal() else -1, x.casefold())
        )
        if not (self.is_numbered and labels):
            return labels, {label: number for number, label in enumerate(labels)}
        first, last = min(1, int(labels[0])), int(labels[-1])
        names = [str(number) for number in range(first, last + 1)]
        if self.names_file:
            given = [row.text for row in text_tables.lines(self.names_file, "", self.encoding)]
            if len(given) < len(names):
                raise UserError(
                    f"{self.names_file}: it names {len(given)} classes, but labels run {first} to {last}. "
                    "Write a name on each line."
                )
            names = given
        return names, {label: int(label) - first for label in labels}


def find(source: Path, out: Path, reading: Reading, ignored: Path | None) -> Source:
    """`out` and the file `ignored` may lie within `source`."""
    listing.require(source)
    if not source.is_dir():
        return _from_tables({"train": source}, reading)
    left_out = {path.resolve() for path in (out, ignored) if path}
    entries = [path for path in listing.entries(source) if path.resolve() not in left_out]
    tables = listing.by_split([path for path in entries if path.suffix.lower() in _TABLES])
    if "train" in tables:
        return _from_tables(tables, reading)
    folders = listing.by_split([path for path in entries if path.is_dir()])
    by_split = {split: listing.entries(each) for split, each in folders.items()} if "train" in folders else {}
    parts: list[tuple[str, Path, Iterable[Row]]] = []
    for split, paths in (by_split or {"train": entries}).items():
        files = [path for path in paths if path.is_file() and not listing.is_about_the_data(path)]
        names = _class_names(files)
        if split == "train":
            _check_class_files(folders.get(split, source), files, reading)
        parts += [(split, file, text_tables.lines(file, names[file], reading.encoding)) for file in files]
    return Source(parts)


def _from_tables(paths: dict[str, Path], reading: Reading) -> Source:
    tables = {"train": Table(paths["train"], reading)}
    try:
        tables |= {split: Table(path, reading) for split, path in paths.items() if split != "train"}
    except UserError as error:
        raise UserError(f"{error} If it has no labels, name {paths['train']} alone.") from None
    is_numbered = all(table.is_numbered for table in tables.values())
    beside = {path.name.lower(): path for path in paths["train"].parent.iterdir()}
    parts: list[tuple[str, Path, Iterable[Row]]] = [(split, paths[split], tables[split]) for split in paths]
    return Source(parts, is_numbered, beside.get("classes.txt"), reading.encoding)


def _class_names(files: list[Path]) -> dict[Path, str]:
    """As in pos.txt, or in rt-polarity.pos."""
    shares_a_stem = len(files) > 1 and len({file.stem for file in files}) == 1
    return {file: (file.suffix[1:] if shares_a_stem else "") or file.stem for file in files}


def _check_class_files(folder: Path, files: list[Path], reading: Reading) -> None:
    if tables := [file.name for file in files if file.suffix.lower() in _TABLES]:
        raise UserError(
            f"{folder}: it holds {tables[0]}, but no train.csv or train.tsv. Name the table itself."
        )
    as_splits = listing.by_split(files)
    if "train" in as_splits and len(as_splits) > 1:
        raise UserError(
            f"{folder}: its files are named as splits. If they are tables, end their names in .tsv or .csv."
        )
    if reading.text_columns or reading.label_column:
        raise UserError(f"{folder}: --text and --label are for tables, and it has none. Leave them out.")
    if len(files) < 2:
        raise UserError(
            f"{folder}: it needs a train.csv, or a text file for each of two or more classes, with one "
            "example on each line."
        )
