"""Find the pictures and their labels in class folders or Caffe lists."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from tfherd._base import events
from tfherd._base.errors import UserError, suggest
from tfherd._data import listing

Example = tuple[str, int]  # a path from the root, and a label

_MOST_CLASSES = 100_000
_TWO_LABELS = re.compile(rf"{listing.PICTURE_NAME.pattern}([\s,;]+[0-9.]+){{2,}}$", re.IGNORECASE)
_LISTED = re.compile(r"""(.*[^\s,;])[\s,;]+["']?([0-9]{1,9})(?:\.0*)?["']?[\s,;]*""")


@dataclass
class Source:
    root: Path
    classes: list[str]
    splits: dict[str, list[Example]]
    unlabelled: list[str] = field(default_factory=list)
    _unread: list[Path] = field(default_factory=list)


def find(source: Path, root: Path | None, out: Path) -> Source:
    """`root` is for the paths in lists. `out` may lie within `source`, and is no class."""
    listing.require(source, root)
    if not source.is_dir():
        return _from_lists({"train": source}, root or source.parent)
    entries = [path for path in listing.entries(source) if path.resolve() != out.resolve()]
    lists = listing.by_split([path for path in entries if path.suffix.lower() == ".txt"])
    if "train" in lists:
        return replace(_from_lists(lists, root or source), _unread=listing.unread(entries, lists.values()))
    if root:
        raise UserError(f"{source}: --root is for lists, and this folder has no train.txt. Leave it out.")
    parts = listing.by_split([path for path in entries if path.is_dir()])
    # A class may be called train, as in a set of vehicles; then pictures lie directly in it.
    if "train" in parts and any(path.is_dir() for path in listing.entries(parts["train"])):
        if others := [path.name for path in entries if path.is_dir() and path not in parts.values()]:
            events.warn(f"{source}: only train, val and test are read, not {', '.join(others)}.")
        by_split = {split: listing.entries(folder) for split, folder in parts.items()}
    else:
        by_split = {"train": entries}
    beside = dict.fromkeys(path for paths in (entries, *by_split.values()) for path in paths)
    return replace(_from_folders(source, by_split), _unread=listing.unread(beside, ()))


def _from_folders(root: Path, entries: dict[str, list[Path]]) -> Source:
    labels = _labels([path.name for path in entries["train"] if path.is_dir()])
    if len(labels) < 2:
        raise UserError(
            f"{root}: it needs a folder of pictures for each of two or more classes, and has "
            f"{', '.join(labels) or 'none'}. Name the folder that holds the class folders, or a list."
        )
    names = {label: name for name, label in labels.items()}
    source = Source(root, [names.get(label, str(label)) for label in range(max(names) + 1)], {})
    any_case = {name.casefold(): label for name, label in labels.items()}
    for split, paths in entries.items():
        examples = source.splits.setdefault(split, [])
        for path in paths:
            if not path.is_dir():
                source.unlabelled += [str(path.relative_to(root))] * bool(
                    listing.PICTURE_NAME.fullmatch(path.suffix)
                )
                continue
            label = labels.get(path.name, any_case.get(path.name.casefold()))
            if label is None:
                raise UserError(f"{path}: the training set has no such class. {suggest(path.name, labels)}")
            examples += [(name, label) for name in listing.files(path, root)]
    return source


def _labels(names: list[str]) -> dict[str, int]:
    if not all(name.isascii() and name.isdigit() for name in names):
        return {name: label for label, name in enumerate(names)}
    numbers = {name: int(name) for name in names}
    if len(set(numbers.values())) == len(names) and all(n < 100 + 2 * len(names) for n in numbers.values()):
        return numbers
    events.warn("The folders' numbers are too far apart, or repeat, so labels count them in order from 0.")
    return {name: label for label, name in enumerate(sorted(names, key=int))}


def _from_lists(lists: dict[str, Path], root: Path) -> Source:
    found = {}
    for split, path in lists.items():
        examples = list(_listed(path))
        if not examples and split == "train":
            raise UserError(f"{path}: it lists no pictures. Write `path label` on each line.")
        # Caffe's own lists are relative to a folder for each split.
        first = [name for name, _ in examples[:100]]
        if not any((root / name).exists() for name in first) and (root / path.stem).is_dir():
            examples = [(f"{path.stem}/{name}", label) for name, label in examples]
        found[split] = [(_within(root, name), label) for name, label in examples]
    count = 1 + max(label for examples in found.values() for _, label in examples)
    return Source(root, [str(label) for label in range(count)], found)


def _within(root: Path, name: str) -> str:
    """Caffe joins root and path as text, so a path in a list may begin with a slash."""
    return name.lstrip("/") if name.startswith("/") and (root / name.lstrip("/")).exists() else name


def _listed(path: Path) -> Iterator[Example]:
    begun = False
    with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(map(str.strip, file), start=1):
            place = f"{path}, line {number}"
            if "\0" in line:
                raise UserError(f"{place}: this is not UTF-8 text. Save the list as that, or name a folder.")
            names_a_picture = listing.PICTURE_NAME.search(line)
            listed = _LISTED.fullmatch(line) if len(line) < 5000 else None
            is_title = not begun and not names_a_picture and not listed
            if (
                is_title
                or not line.strip(",;\t ")
                or (line.startswith("#") and not (listed and names_a_picture))
            ):
                continue
            if not listed or _TWO_LABELS.search(line) or int(listed[2]) >= _MOST_CLASSES:
                raise UserError(
                    f"{place}: {line[:80]!r} will not do. "
                    f"Write a path, then one label from 0 to {_MOST_CLASSES - 1:,}."
                )
            begun, name = True, listed[1].strip("\"'").replace("\\", "/")
            if not listing.is_clutter(name.rpartition("/")[2]):
                yield name, int(listed[2])
