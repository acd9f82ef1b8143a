"""Find the pictures, their annotations and the splits in a VOC tree, or in two folders."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from tfherd._base.errors import UserError
from tfherd._data import annotations, listing, splits
from tfherd._data.annotations import Annotation
from tfherd._data.data_folder import Finding
from tfherd._data.pictures import Unusable

_OF_PICTURES = ("jpegimages", "images")


@dataclass(frozen=True)
class Example:
    picture: Path
    xml: Path
    annotation: Annotation


@dataclass
class Source:
    splits: dict[str, list[Example]] = field(default_factory=lambda: defaultdict(list))
    skipped: list[Finding] = field(default_factory=list)

    def skip(self, file: Path | str, reason: str) -> None:
        self.skipped.append({"file": str(file), "reason": reason})


def find(given: Path, xml_folder: Path | None) -> Source:
    listing.require(given, xml_folder)
    tree = _tree(given)
    picture_folder = _inner(tree, *_OF_PICTURES) or tree
    xml_folder = xml_folder or _inner(tree, "annotations") or tree
    xml_files = [path for path in listing.expanded([xml_folder]) if path.suffix.lower() == ".xml"]
    if not xml_files:
        raise UserError(f"{xml_folder}: there are no XML files in it. Name their folder with --annotations.")
    pictures = [
        path for path in listing.expanded([picture_folder]) if listing.PICTURE_NAME.fullmatch(path.suffix)
    ]
    if not pictures:
        raise UserError(
            f"{picture_folder}: there are no pictures in it. Name the folder that holds JPEGImages and "
            "Annotations, or the pictures' folder and --annotations."
        )
    source, listed = Source(), _listed(tree)
    unseen = dict(listed)
    for example in _paired(xml_files, pictures, source):
        key = _stem(example.xml)
        unseen.pop(key, None)
        if split := listed.get(key) if listed else _split_by_folder(example.xml.relative_to(xml_folder)):
            source.splits[split].append(example)
        else:
            source.skip(example.xml, "in no list of ImageSets/Main")
    told = {listing.folded(Path(each["file"]).stem) for each in source.skipped}
    for key in unseen.keys() - told:
        source.skip(key, f"in the {unseen[key]} list, but has no XML file")
    source.skipped.sort(key=lambda each: each["file"])
    return source


def _tree(given: Path) -> Path:
    """VOCdevkit holds the tree, and is not it."""
    if not given.is_dir():
        raise UserError(f"{given}: this is a file. Name a VOC tree, or a folder of pictures.")
    trees = [path for path in listing.entries(given) if path.is_dir() and _inner(path, "jpegimages")]
    if trees[1:]:
        raise UserError(f"{given}: it holds {' and '.join(tree.name for tree in trees)}. Name one of them.")
    return trees[0] if trees else given


def _inner(folder: Path | None, *names: str) -> Path | None:
    found = {path.name.lower(): path for path in listing.entries(folder) if path.is_dir()} if folder else {}
    return next((found[name] for name in names if name in found), None)


def _paired(xml_files: list[Path], pictures: list[Path], source: Source) -> list[Example]:
    """By the files' own names first, since `filename` is often left over from before a renaming."""
    by_stem = defaultdict(list)
    for picture in pictures:
        by_stem[listing.folded(picture.stem)].append(picture)
    own_stems = {_stem(xml) for xml in xml_files}
    paired: dict[Path, Example] = {}
    for xml in xml_files:
        try:
            annotation = annotations.read(xml)
        except Unusable as reason:
            source.skip(xml, str(reason))
            continue
        named = listing.folded(Path(annotation.filename).stem)
        found = by_stem.get(_stem(xml)) or ([] if named in own_stems else by_stem.get(named, []))
        found = [each for each in found if each.parent.name == xml.parent.name] or found
        found = [each for each in found if each.name == annotation.filename] or found
        if len(found) != 1:
            source.skip(
                xml, f"for one of {len(found)} pictures of its name" if found else "without a picture"
            )
        elif found[0] in paired:
            source.skip(xml, f"for the same picture as {paired[found[0]].xml}")
        else:
            if annotation.filename not in ("", found[0].name, found[0].stem):
                annotation.changes.append(f"used {found[0].name}, though filename says {annotation.filename}")
            paired[found[0]] = Example(found[0], xml, annotation)
    for picture in pictures:
        if picture not in paired and listing.folded(picture.stem) not in own_stems:
            source.skip(picture, "without an XML file")
    return list(paired.values())


def _stem(xml: Path) -> str:
    """Of a.xml, and of a.jpg.xml."""
    inner = Path(xml.stem)
    return listing.folded(inner.stem if listing.PICTURE_NAME.fullmatch(inner.suffix) else inner.name)


def _listed(tree: Path) -> dict[str, str]:
    """The split of each name in ImageSets/Main. What is in two lists is kept out of train."""
    folder = _inner(_inner(tree, "imagesets"), "main")
    files = [path for path in listing.entries(folder) if path.suffix.lower() == ".txt"] if folder else []
    lists = listing.by_split(files)
    both = next((path for path in files if path.stem.lower() == "trainval"), None)
    if lists and not (both or "train" in lists):
        raise UserError(f"{folder}: it has no train.txt or trainval.txt. Add one, or remove its other lists.")
    named = {name: split for split in splits.NAMES if split in lists for name in _names(lists[split])}
    return dict.fromkeys(_names(both) if both else [], "train") | named


def _names(path: Path) -> list[str]:
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise UserError(f"{path}: this is not UTF-8 text. Save the list as that.")
    paths = (Path(line.strip(" \t\"',;").replace("\\", "/")) for line in text.splitlines())
    names = (each.stem if listing.PICTURE_NAME.fullmatch(each.suffix) else each.name for each in paths)
    return [listing.folded(name) for name in names if name and not name.startswith("#")]


def _split_by_folder(xml: Path) -> str:
    return next(filter(None, map(splits.named, xml.parent.parts)), "train")
