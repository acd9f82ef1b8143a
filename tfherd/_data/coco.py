"""`tfherd prepare coco`: JSON files as COCO itself, CVAT, Label Studio and Roboflow write them."""

import json
import math
import re
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from tfherd._base import events, wording
from tfherd._base.errors import UserError
from tfherd._data import annotations, box_set, box_sources, listing, splits, text_tables
from tfherd._data.annotations import Annotation, Box
from tfherd._data.box_sources import Example, Source
from tfherd._data.picture_index import PictureIndex

_LARGEST_FILE = 1_000_000_000
_PARTS = ("images", "annotations", "categories")
_OF_OTHER_TASKS = (
    "captions",
    "image_info",
    "person_keypoints",
    "stuff",
    "panoptic",
    "labels",
)  # beside instances_*.json

_Entry = dict[str, Any]


def prepare(given: Path, out: Path, settings: box_set.Settings, labels: Path | None, encoding: str) -> None:
    (files, index), source = box_sources.contents(given, labels, out), Source()
    examples, by_split, declared, read = dict[Path, Example](), defaultdict(list), [], []
    for path in _candidates(listing.within(labels or given, files)):
        if not (document := _load(path, encoding)):
            continue
        read.append(path)
        parents = {each.get("supercategory") for each in document["categories"]}  # Roboflow lists its own
        declared += [_name(each) for each in document["categories"] if each.get("name") not in parents]
        split = _split_of(path.relative_to(labels.parent if labels else given))
        for example in _examples(path, document, split, index, source):
            own = split or splits.of_folders(example.picture.relative_to(given).parent.parts) or "train"
            by_split[own].append(example.picture)
            first = examples.setdefault(example.picture, example)
            if first.annotation.objects != example.annotation.objects:
                raise UserError(
                    f"{example.picture} has one set of boxes in {first.xml}, and another in {path}. "
                    "Merge them, or name one file with --annotations."
                )
    if not read:
        raise UserError(
            f"{labels or given}: there is no JSON file with images, annotations and categories in it. "
            "Export the labels as COCO, or name that file with --annotations."
        )
    for picture in (each for each in index.pictures if each not in examples):
        source.skip(picture, "in no JSON file")
    source.unread = listing.unread(files, read)
    in_order = [examples[picture] for picture in index.pictures if picture in examples]
    source.share_out(in_order, box_sources.one_split_each(by_split), "")
    if crowds := sum(each.difficult for example in in_order for each in example.annotation.objects):
        events.say("Crowds", f"{wording.counted(crowds, 'crowd')} kept as difficult, so not scored")
    box_sources.tell_unused(declared, source)
    box_set.write(given, source, out, settings)


def _candidates(files: list[Path]) -> list[Path]:
    found = [path for path in files if path.suffix.lower() == ".json"]
    has_instances = any(path.name.lower().startswith("instances") for path in found)
    return [path for path in found if not (has_instances and path.name.lower().startswith(_OF_OTHER_TASKS))]


def _split_of(path: Path) -> str | None:
    """As in instances_val2017.json, or valid/_annotations.coco.json."""
    named = {splits.named(word) for word in re.findall("[a-z]+", path.stem.lower())} - {None}
    return named.pop() if len(named) == 1 else splits.of_folders(path.parent.parts)


def _load(path: Path, encoding: str) -> dict[str, list[_Entry]] | None:
    """None if it is JSON of another kind."""
    if path.stat().st_size > _LARGEST_FILE:
        raise UserError(f"{path}: it is larger than the limit of 1 GB. Split it into several files.")
    try:
        with text_tables.opened(path, encoding or "utf-8") as file:
            document = json.loads(file.read(), object_hook=_without_outline)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path}: this is not JSON ({error}). Export it again, or move it away.") from None
    if not (isinstance(document, dict) and all(part in document for part in _PARTS)):
        return None
    for part in _PARTS:
        if not (isinstance(document[part], list) and all(isinstance(x, dict) for x in document[part])):
            raise UserError(f"{path}: its {part} are not a list of objects. Export it again, as COCO.")
    return document


def _without_outline(entry: _Entry) -> _Entry:
    """Outlines are most of a large file. A polygon gives the box where there is none."""
    outline = entry.pop("segmentation", None)
    with suppress(TypeError, ValueError, LookupError):
        if outline and not any(entry.get("bbox") or ()):
            points = outline if not isinstance(outline[0], list) else [x for part in outline for x in part]
            left, top, right, bottom = annotations.around(list(map(float, points)))
            entry["bbox"] = [left, top, right - left, bottom - top]
    return entry


def _examples(
    path: Path, document: dict[str, list[_Entry]], split: str | None, index: PictureIndex, source: Source
) -> list[Example]:
    names = {key: _name(each) for key, each in _by_id(path, document, "categories").items()}
    found = {
        key: Annotation(str(each.get("file_name", "")), (_side(each, "width"), _side(each, "height")))
        for key, each in _by_id(path, document, "images").items()
    }
    for entry in document["annotations"]:
        said, owner, category = (
            f"annotation {entry.get('id', '')}",
            _id(entry, "image_id"),
            _id(entry, "category_id"),
        )
        if owner not in found:
            source.skip(f"{path}, {said}", f"for image_id {owner}, which is not among the images")
        elif not names.get(category):
            found[owner].changes.append(f"dropped {said}: no category with a name has the id {category}")
        elif not (box := _edges(entry)):
            found[owner].changes.append(f"dropped {said}: it has no bbox of four numbers, and no polygon")
        else:
            is_a_crowd = str(entry.get("iscrowd")).lower() in ("1", "1.0", "true")
            found[owner].objects.append(annotations.from_edges(names[category], box, is_a_crowd, said))
    examples = []
    for annotation in found.values():
        if picture := index.one(annotation.filename, path, split):
            examples.append(Example(picture, path, annotation))
        else:
            source.skip(annotation.filename, f"in {path.name}, but there is no such picture")
    return examples


def _by_id(path: Path, document: dict[str, list[_Entry]], part: str) -> dict[str, _Entry]:
    found: dict[str, _Entry] = {}
    for entry in document[part]:
        if found.setdefault(_id(entry, "id"), entry) != entry:
            raise UserError(f"{path}: two of its {part} have the id {entry.get('id')}. Give each its own.")
    return found


def _id(entry: _Entry, key: str) -> str:
    return str(entry.get(key)).removesuffix(".0")


def _name(category: _Entry) -> str:
    return " ".join(str("" if category.get("name") is None else category["name"]).split())


def _side(image: _Entry, key: str) -> float:
    return annotations.number(str(image.get(key))) or 0


def _edges(entry: _Entry) -> Box | None:
    given = entry.get("bbox")
    numbers = [annotations.number(str(each)) for each in given] if isinstance(given, list) else []
    if len(numbers) != 4 or None in numbers:
        return None
    left, top, width, height = (each or 0 for each in numbers)
    attributes = entry.get("attributes")  # CVAT gives a rotated box as it was before, with the angle
    degrees = annotations.number(str(attributes.get("rotation"))) if isinstance(attributes, dict) else 0
    cosine, sine = (abs(ratio(math.radians(degrees or 0))) for ratio in (math.cos, math.sin))
    across, down = (width * cosine + height * sine) / 2, (width * sine + height * cosine) / 2
    x, y = left + width / 2, top + height / 2
    return x - across, y - down, x + across, y + down
