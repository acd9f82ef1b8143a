"""What the readers of VOC, COCO and YOLO share: pictures with their annotations, by split."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._data import listing, splits, text_tables
from tfherd._data.annotations import Annotation
from tfherd._data.data_folder import Finding
from tfherd._data.picture_index import PictureIndex

_MOST_NAMED = 10


@dataclass(frozen=True)
class Example:
    picture: Path
    xml: Path  # the file with its labels, in any format
    annotation: Annotation


@dataclass
class Source:
    splits: dict[str, list[Example]] = field(default_factory=lambda: defaultdict(list))
    skipped: list[Finding] = field(default_factory=list)
    unread: list[Path] = field(default_factory=list)

    def skip(self, file: Path | str, reason: str) -> None:
        self.skipped.append({"file": str(file), "reason": reason})

    def share_out(self, examples: Iterable[Example], listed: Mapping[Path, str], unlisted: str) -> None:
        """`listed` has the split of each picture, and `unlisted` is why any other is skipped."""
        for example in examples:
            if example.picture in listed:
                self.splits[listed[example.picture]].append(example)
            else:
                self.skip(example.xml, unlisted)
        self.skipped.sort(key=lambda each: each["file"])


def folder_of_pictures(given: Path, files: list[Path], cure: str) -> PictureIndex:
    index = PictureIndex(given, files)
    if not index.pictures:
        raise UserError(f"{given}: there are no pictures in it. {cure}")
    return index


def contents(given: Path, labels: Path | None, out: Path) -> tuple[list[Path], PictureIndex]:
    """All files of a labelling tool's export, and its pictures."""
    listing.require(given, labels)
    if not given.is_dir():
        raise UserError(
            f"{given}: this is a file. Name the unzipped folder that holds the pictures and labels."
        )
    files = listing.all_but(out, given, labels)
    return files, folder_of_pictures(given, listing.within(given, files), "Export them with the labels.")


def listed_in(path: Path, split: str, index: PictureIndex, source: Source, encoding: str) -> list[Path]:
    """The pictures that a split's list names."""
    names = (row.text.strip(" \t\"',;") for row in text_tables.lines(path, "", encoding or "utf-8"))
    found = {name: index.one(name, path, split) for name in names if name and not name.startswith("#")}
    for name in (name for name, picture in found.items() if not picture):
        source.skip(name, f"in {path.name}, but there is no such picture")
    return list(filter(None, found.values()))


def one_split_each(pictures: Mapping[str, list[Path]]) -> dict[Path, str]:
    """What is in two splits is kept out of train, unless that would leave nothing to train on."""
    train, found = {*pictures.get("train", ())}, dict[Path, str]()
    for split in splits.NAMES:
        own = pictures.get(split, [])
        twice = [picture for picture in own if picture in found]
        if twice and train and train <= {*own}:
            events.warn(f"All pictures of train are in {split} too, so they are used for training only.")
            own = [picture for picture in own if picture not in train]
        elif twice:
            events.warn(
                f"{len(twice):,} of the pictures of {split} are also listed for {found[twice[0]]}, such as "
                f"{twice[0]}. They are used only in {split}."
            )
        found |= dict.fromkeys(own, split)
    return found


def tell_unused(declared: Iterable[str], source: Source) -> None:
    examples = (example for split in source.splits.values() for example in split)
    used = {listing.folded(each.name) for example in examples for each in example.annotation.objects}
    unused = [name for name in dict.fromkeys(declared) if listing.folded(name) not in used]
    if used and unused:
        more = f" and {len(unused) - _MOST_NAMED:,} more" * (len(unused) > _MOST_NAMED)
        events.say("Left out", f"classes that have no box: {', '.join(unused[:_MOST_NAMED])}{more}")
