"""Write a data folder of pictures with boxes, from labels of any format."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tfherd._base import events, wording
from tfherd._base.errors import UserError
from tfherd._data import annotations, data_folder, decoders, listing, orientation, pictures, splits, survey
from tfherd._data.box_sources import Example, Source
from tfherd._data.image_set import ImageSet
from tfherd._data.orientation import Exif
from tfherd._data.records import Features


@dataclass(frozen=True)
class Settings:
    size: int
    shares: splits.Shares
    exif: Exif = Exif.AUTO
    in_parallel: bool = True


@dataclass(frozen=True)
class _Decoded:
    pixels: bytes
    kept: list[annotations.Object]  # as shares of the picture
    changes: list[str]
    is_in_doubt: bool  # whether its boxes were drawn before or after the turn that EXIF asks for


def write(source: Path, found: Source, out: Path, settings: Settings, unit: str = "pixels") -> None:
    """Classes are in the order of their names, so that every format gives the same records."""
    every = [example for split in found.splits.values() for example in split]
    names = Counter(each.name for example in every for each in example.annotation.objects)
    if not names:
        dropped = ({"file": str(x.xml), "reason": why} for x in every for why in x.annotation.changes)
        why = next((" {file}: {reason}.".format_map(each) for each in [*dropped, *found.skipped]), "")
        raise UserError(f"{source}: no picture has an object with a name and a box.{why} Check the labels.")
    if not found.splits.get("train"):
        raise UserError(f"{source}: it has pictures for {' and '.join(found.splits)}, but none for train.")
    commonest = {listing.folded(name): name for name, _ in reversed(names.most_common())}
    numbers = {key: label for label, key in enumerate(sorted(commonest))}
    classes, labels = [commonest[key] for key in numbers], {x: numbers[listing.folded(x)] for x in names}

    def rarest(objects: list[annotations.Object]) -> int:
        return labels.get(min((each.name for each in objects), key=names.__getitem__, default=""), -1)

    examples = splits.completed(found.splits, lambda x: rarest(x.annotation.objects), settings.shares)
    changes: list[data_folder.Finding] = []
    in_doubt: list[Path] = []
    totals = {"objects": 0, "difficult": 0, "pictures_without_objects": 0}
    more = {"content": "boxes", "totals": totals, "changes": changes}
    written = ImageSet(source, classes, settings.size, 3, found.skipped, more, found.unread)
    usual = _as_the_others_show(every) if settings.exif is Exif.AUTO else Exif.AUTO
    with decoders.pool(settings.in_parallel) as pool:

        def usable(split: str) -> Iterator[Features]:
            decode = partial(_decode, settings, usual)
            for example, outcome in decoders.decoded(pool, decode, examples[split], settings.size):
                if not isinstance(outcome, _Decoded):
                    found.skip(example.picture, str(outcome))
                    continue
                kept = outcome.kept
                respelt = sorted({each.name for each in kept if each.name != classes[labels[each.name]]})
                notes = [*outcome.changes, *(f"read {name} as {classes[labels[name]]}" for name in respelt)]
                changes.extend({"file": str(example.xml), "reason": note} for note in notes)
                in_doubt.extend([example.picture] * outcome.is_in_doubt)
                totals["objects"] += len(kept)
                totals["difficult"] += sum(each.difficult for each in kept)
                totals["pictures_without_objects"] += not kept
                features: Features = {
                    "img_raw": outcome.pixels,
                    "boxes": tuple(side for each in kept for side in each.box),
                    "labels": [labels[each.name] for each in kept],
                    "difficult": [int(each.difficult) for each in kept],
                }
                group = survey.FIRST if outcome.is_in_doubt else max(0, rarest(kept))
                yield written.surveyed(split, str(example.picture), features, group)

            if split == "train" and changes and not totals["objects"]:
                raise UserError(
                    f"{source}: no box is left to train on. {changes[-1]['file']}: {changes[-1]['reason']}. "
                    f"Give coordinates in {unit}."
                )

        written.write(out, {split: usable(split) for split in examples}, len(every))
    objects = "{objects:,} ({difficult:,} difficult); pictures with none: {pictures_without_objects:,}"
    events.say("Objects", objects.format_map(totals))
    data_folder.tell_findings("Mended", "fault", changes)
    if in_doubt:
        events.warn(
            f"EXIF turns {wording.counted(len(in_doubt), 'picture')}, such as {in_doubt[0]}, and the labels "
            "do not show whether the labelling tool did so too. It is assumed that it did. These pictures "
            f"come first in {survey.SHEET}: if their boxes miss the objects, add --exif ignore. If the boxes "
            "are right, --exif apply ends this warning."
        )


def _as_the_others_show(examples: list[Example]) -> Exif:
    """One tool labelled them all, so photos on their side settle it for those that are upside down."""
    shown = set()
    for example in examples:
        if all(example.annotation.size) and example.picture.suffix.lower() in (".jpg", ".jpeg"):
            with suppress(pictures.Unusable), pictures.opened(example.picture) as picture:
                shown.add(orientation.shown_by_size(picture, example.annotation.size))
    shown.discard(Exif.AUTO)
    return shown.pop() if len(shown) == 1 else Exif.AUTO


def _decode(settings: Settings, usual: Exif, example: Example) -> _Decoded:
    annotation, changes = example.annotation, list(example.annotation.changes)
    with pictures.opened(example.picture) as picture:
        turn, (width, height) = orientation.of(picture), picture.size
        evidence = (settings.exif, orientation.shown_by_size(picture, annotation.size), usual)
        exif = next((each for each in evidence if each is not Exif.AUTO), Exif.AUTO)
        if exif is not Exif.IGNORE and pictures.lies_on_its_side(picture):
            width, height = height, width
        pixels = pictures.square(picture, settings.size)
    if annotation.size != (width, height) and not annotation.is_in_shares:
        said = "x".join(f"{side:g}" for side in annotation.size)
        changes.append(f"used the picture's size of {width}x{height}, though size says {said}")
    kept = []
    for each in annotation.in_pixels(width, height):
        box, done = annotations.mended(each, width, height)
        if box:
            upright = orientation.turned(box, turn) if exif is Exif.IGNORE else box
            kept.append(annotations.Object(each.name, upright, each.difficult))
        changes += done
    return _Decoded(pixels, kept, changes, bool(kept) and turn != orientation.UPRIGHT and exif is Exif.AUTO)
