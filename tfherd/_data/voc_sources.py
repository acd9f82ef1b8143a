"""Find the pictures, their annotations and the splits in a VOC tree, or in two folders."""

from pathlib import Path

from tfherd._base.errors import UserError
from tfherd._data import annotations, box_sources, listing, splits
from tfherd._data.box_sources import Example as Example
from tfherd._data.box_sources import Source as Source
from tfherd._data.picture_index import PictureIndex
from tfherd._data.pictures import Unusable

_OF_PICTURES = ("jpegimages", "images")


def find(given: Path, xml_folder: Path | None, _out: Path | None = None, _encoding: str = "") -> Source:
    listing.require(given, xml_folder)
    tree = _tree(given)
    files = listing.all_but(_out, given, xml_folder)
    picture_folder = _inner(tree, *_OF_PICTURES) or tree
    xml_folder = xml_folder or _inner(tree, "annotations") or tree
    xml_files = [path for path in listing.within(xml_folder, files) if path.suffix.lower() == ".xml"]
    if not xml_files:
        raise UserError(f"{xml_folder}: there are no XML files in it. Name their folder with --annotations.")
    cure = "Name the folder that holds JPEGImages and Annotations, or the pictures' folder and --annotations."
    index = box_sources.folder_of_pictures(picture_folder, listing.within(picture_folder, files), cure)
    source, lists = Source(), _lists(tree)
    examples = _paired(xml_folder, xml_files, index, source, _encoding)
    named = {key: box_sources.listed_in(path, key, index, source, _encoding) for key, path in lists.items()}
    listed = dict.fromkeys(named.pop("trainval", []), "train") | box_sources.one_split_each(named)
    if not lists:
        listed = {
            x.picture: splits.of_folders(x.xml.relative_to(xml_folder).parent.parts) or "train"
            for x in examples
        }
    source.unread = listing.unread(files, [*xml_files, *lists.values()])
    source.share_out(examples, listed, "in no list of ImageSets/Main")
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


def _paired(
    folder: Path, files: list[Path], index: PictureIndex, source: Source, encoding: str
) -> list[Example]:
    """By the files' own names first, since `filename` is often left over from before a renaming."""
    by_name = {xml: index.find(str(xml.relative_to(folder).with_suffix(""))) for xml in files}
    claimed = {picture for found in by_name.values() for picture in found}
    paired: dict[Path, Example] = {}
    for xml, found in by_name.items():
        try:
            annotation = annotations.read(xml, encoding)
        except Unusable as reason:
            source.skip(xml, str(reason))
            continue
        if not found:
            named = index.find(str(xml.relative_to(folder).parent / annotation.filename))
            found = [each for each in named if each not in claimed]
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
    for picture in index.pictures:
        if picture not in paired and picture not in claimed:
            source.skip(picture, "without an XML file")
    return list(paired.values())


def _lists(tree: Path) -> dict[str, Path]:
    """Those of ImageSets/Main: by split, and trainval."""
    folder = _inner(_inner(tree, "imagesets"), "main")
    files = [path for path in listing.entries(folder) if path.suffix.lower() == ".txt"] if folder else []
    lists = listing.by_split(files) | {x.stem.lower(): x for x in files if x.stem.lower() == "trainval"}
    if lists and not {"train", "trainval"} & lists.keys():
        raise UserError(f"{folder}: it has no train.txt or trainval.txt. Add one, or remove its other lists.")
    return lists
