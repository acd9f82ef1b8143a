"""`tfherd prepare voc`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._data import annotations, data_folder, decoders, listing, pictures, splits, voc_sources
from tfherd._data.image_set import ImageSet
from tfherd._data.records import Features
from tfherd._data.voc_sources import Example


@dataclass(frozen=True)
class _Decoded:
    pixels: bytes
    kept: list[annotations.Object]  # as shares of the picture
    changes: list[str]


def prepare(
    source: Path,
    out: Path,
    size: int,
    shares: splits.Shares,
    xml_folder: Path | None = None,
    in_parallel: bool = True,
) -> None:
    found = voc_sources.find(source, xml_folder)
    names = Counter(
        each.name for split in found.splits.values() for x in split for each in x.annotation.objects
    )
    if not names:
        why = "".join(f" The first file, {each['file']}, is {each['reason']}." for each in found.skipped[:1])
        raise UserError(
            f"{source}: no picture has an object with a name and a bndbox.{why} Check the XML files."
        )
    usual = {
        listing.folded(name): name for name, _ in reversed(names.most_common())
    }  # the commonest spelling
    classes = [usual[key] for key in sorted(usual)]
    labels = {name: classes.index(usual[listing.folded(name)]) for name in names}

    def rarest(example: Example) -> int:
        return labels.get(
            min((each.name for each in example.annotation.objects), key=names.__getitem__, default=""), -1
        )

    examples = splits.completed(found.splits, rarest, shares)
    changes: list[data_folder.Finding] = []
    by_class = Counter(dict.fromkeys(classes, 0))
    totals = {"objects": 0, "difficult": 0, "pictures_without_objects": 0}
    with decoders.pool(in_parallel) as pool:

        def usable(split: str) -> Iterator[Features]:
            for example, outcome in decoders.decoded(pool, partial(_decode, size), examples[split], size):
                if not isinstance(outcome, _Decoded):
                    found.skip(example.picture, str(outcome))
                    continue
                respelt = {each.name for each in outcome.kept if each.name != classes[labels[each.name]]}
                notes = [
                    *outcome.changes,
                    *(f"read {name} as {classes[labels[name]]}" for name in sorted(respelt)),
                ]
                changes.extend({"file": str(example.xml), "reason": note} for note in notes)
                by_class.update(classes[labels[each.name]] for each in outcome.kept)
                totals["objects"] += len(outcome.kept)
                totals["difficult"] += sum(each.difficult for each in outcome.kept)
                totals["pictures_without_objects"] += not outcome.kept
                yield {
                    "img_raw": outcome.pixels,
                    "boxes": tuple(side for each in outcome.kept for side in each.box),
                    "labels": [labels[each.name] for each in outcome.kept],
                    "difficult": [int(each.difficult) for each in outcome.kept],
                }

            if split == "train" and changes and not totals["objects"]:
                raise UserError(
                    f"{source}: no box is left to train on. {changes[-1]['file']}: {changes[-1]['reason']}. "
                    "Give coordinates in pixels."
                )

        more = {"content": "boxes", "totals": totals, "changes": changes}
        written = ImageSet(source, classes, size, 3, found.skipped, more)
        written.write(out, {split: usable(split) for split in examples}, sum(map(len, examples.values())))
    events.say(
        "Objects",
        "{objects:,} ({difficult:,} difficult); pictures with none: {pictures_without_objects:,}".format_map(
            totals
        ),
    )
    data_folder.tell_classes(by_class)
    data_folder.tell_findings("Mended", "fault", changes)


def _decode(size: int, example: Example) -> _Decoded:
    annotation, changes = example.annotation, list(example.annotation.changes)
    with pictures.opened(example.picture) as picture:
        (width, height), turned = picture.size, True
        if pictures.lies_on_its_side(picture):
            # Only some tools turn a picture by its EXIF. Their `size` tells which kind drew the boxes.
            turned = annotation.size != (width, height) or width == height
            width, height = (height, width) if turned else (width, height)
        pixels = pictures.square(picture, size, turned)
    if annotation.size != (width, height):
        said = "x".join(f"{side:g}" for side in annotation.size)
        changes.append(f"used the picture's size of {width}x{height}, though size says {said}")
    kept = []
    for each in annotation.objects:
        box, done = annotations.mended(each, width, height)
        kept += [annotations.Object(each.name, box, each.difficult)] if box else []
        changes += done
    return _Decoded(pixels, kept, changes)
