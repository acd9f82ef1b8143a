"""`tfherd prepare yolo`: folders as Ultralytics, CVAT, Label Studio, Roboflow and Darknet write them."""

import os
from collections import defaultdict
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from tfherd._base import events, wording
from tfherd._base.errors import UserError
from tfherd._data import box_set, box_sources, listing, splits, yolo_files
from tfherd._data.annotations import Annotation
from tfherd._data.box_sources import Example, Source
from tfherd._data.picture_index import PictureIndex
from tfherd._data.yolo_files import Description

_BYTES_LOOKED_AT = 4096


def prepare(given: Path, out: Path, settings: box_set.Settings, labels: Path | None, encoding: str) -> None:
    (files, index), source = box_sources.contents(given, labels, out), Source()
    about = yolo_files.described(files, encoding)
    places = _described_places(about, given) or _lists(files)
    read = {*about.files, *(place for own in places.values() for place in own)}
    texts = [
        x for x in listing.within(labels or given, files) if x.suffix.lower() == ".txt" and x not in read
    ]
    paired = _paired(labels or given, texts, index, source, read)
    if not paired:
        raise UserError(
            f"{labels or given}: no .txt file in it has the name of a picture. "
            "Export the labels as YOLO, or name their folder with --annotations."
        )
    by_split = defaultdict[str, list[Path]](list)
    for split, group in _groups(places, index, source, encoding):
        # Where no picture has labels, they were not made yet.
        by_split[split] += group if any(picture in paired for picture in group) else []
    listed, examples = box_sources.one_split_each(by_split), []
    for picture in index.pictures:
        if picture in paired:
            examples.append(
                Example(picture, paired[picture], yolo_files.read(paired[picture], about, encoding))
            )
        elif picture in listed:
            examples.append(Example(picture, picture, Annotation("", (0, 0), is_in_shares=True)))
        else:
            source.skip(picture, "without a label file, as are all beside it")
    if bare := len(examples) - len(paired):
        events.say(
            "No labels", f"{wording.counted(bare, 'picture')} without a .txt file: taken to show no object"
        )
    source.unread = listing.unread(files, read)
    source.share_out(examples, listed, "for a picture that is in no split's folder or list")
    box_sources.tell_unused(about.names.values(), source)
    box_set.write(given, source, out, settings, "shares of the picture, from 0 to 1")


def _groups(
    places: dict[str, list[Path]], index: PictureIndex, source: Source, encoding: str
) -> Iterator[tuple[str, list[Path]]]:
    """The pictures of each list or folder, with their split."""
    for split, own in places.items():
        for place in own:
            if place.is_dir():
                yield split, listing.within(place, index.pictures)
            else:
                yield split, box_sources.listed_in(place, split, index, source, encoding)
    for folder, group in groupby([] if places else index.pictures, lambda picture: picture.parent):
        yield splits.of_folders(folder.relative_to(index.root).parts) or "train", list(group)


def _described_places(about: Description, given: Path) -> dict[str, list[Path]]:
    """The folders and lists that data.yaml names."""
    found: dict[str, list[Path]] = defaultdict(list)
    for split, name in ((split, name) for split, names in about.places.items() for name in names):
        if place := _place(name, about, given):
            found[split].append(place)
        elif split == "train":
            raise UserError(f"{about.files[0]}: train is {name}, which is not in {given}. Correct the path.")
        else:
            events.warn(f"{about.files[0]}: {split} is {name}, which is not in {given}, so it is left out.")
    return found if "train" in found else {}


def _place(name: str, about: Description, given: Path) -> Path | None:
    """The longest ending of the path that is here. It is often a path of the machine that wrote it."""
    whole = f"{about.root}/{name}".replace("\\", "/")
    parts = [part for part in whole.split("/") if part.strip(".")]
    for start in range(len(parts)):
        for base in (about.files[0].parent, given):
            place, left_out = base.joinpath(*parts[start:]), parts[start - 1 : start]
            if os.path.exists(place) and (
                splits.of_folders(parts[start:]) or not splits.of_folders(left_out)
            ):
                return place
    return None if parts else given


def _lists(files: list[Path]) -> dict[str, list[Path]]:
    """A train.txt that names pictures, and its like. It may also be the labels of train.jpg."""
    named = (path for path in files if path.suffix.lower() == ".txt" and splits.named(path.stem))
    lists = listing.by_split([path for path in named if listing.PICTURE_NAME.search(_beginning(path))])
    return {split: [path] for split, path in lists.items()} if "train" in lists else {}


def _paired(
    folder: Path, texts: list[Path], index: PictureIndex, source: Source, read: set[Path]
) -> dict[Path, Path]:
    """The label file of each picture. `read` gets all that are label files."""
    paired: dict[Path, Path] = {}
    for path in texts:
        parts = ("images" if x.lower() == "labels" else x for x in path.relative_to(folder).parent.parts)
        found = index.find("/".join([*parts, path.stem]))
        if not (found or _beginning(path)[:1].isdigit()):
            continue
        read.add(path)
        if not found:
            source.skip(path, "without a picture")
        elif found[1:]:
            raise UserError(f"{path}: it may be for {found[0]} or for {found[1]}. Rename one of them.")
        elif paired.setdefault(found[0], path) != path:
            raise UserError(f"{paired[found[0]]} and {path} are both for {found[0]}. Keep one of them.")
    return paired


def _beginning(path: Path) -> str:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        return file.read(_BYTES_LOOKED_AT).lstrip()
