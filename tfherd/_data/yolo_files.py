"""YOLO's kinds of file: data.yaml, a list of class names, and a text file of boxes for each picture."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._data import annotations, splits, text_tables
from tfherd._data.annotations import Annotation, Object

_LARGEST_FILE = 10_000_000
_NAMES_FILE = re.compile(r"(classes|labels|names|obj\.names)\.txt|.*\.(names|labels)", re.IGNORECASE)
_USUAL_STEMS = ("data", "dataset")


@dataclass
class Description:
    files: list[Path] = field(default_factory=list)  # that it was read from
    names: dict[int, str] = field(default_factory=dict)  # empty if nothing names the classes
    root: str = ""
    places: dict[str, list[str]] = field(default_factory=dict)  # folders and lists, by split
    has_keypoints: bool = False


def described(files: list[Path], encoding: str) -> Description:
    """By data.yaml if there is one. Lists of names beside it are then not read."""
    in_yaml = [path for path in files if path.suffix.lower() in (".yaml", ".yml")]
    in_yaml = [path for path in in_yaml if path.stem.lower() in _USUAL_STEMS] or in_yaml
    found = list(filter(None, (_from_yaml(path, encoding) for path in in_yaml))) or [
        Description([path], dict(enumerate(text for _, text in _lines(path, encoding))))
        for path in files
        if _NAMES_FILE.fullmatch(path.name)
    ]
    if not found:
        events.warn("There is no data.yaml, classes.txt or obj.names, so classes are named by their numbers.")
        return Description()
    if not (found[0].names and all(found[0].names.values())):
        raise UserError(f"{found[0].files[0]}: a class in it has no name. Write a name for each class.")
    for other in found[1:]:
        if (other.names, other.places) != (found[0].names, found[0].places):
            raise UserError(f"{found[0].files[0]} and {other.files[0]} do not agree. Keep the right one.")
        found[0].files += other.files
    return found[0]


def read(path: Path, about: Description, encoding: str) -> Annotation:
    """A line has a class and a box, perhaps with a track or keypoints after it; or a class and a polygon."""
    found = Annotation("", (0, 0), is_in_shares=True)
    for line, text in _lines(path, encoding):
        cells = [each.strip(",") for each in re.split(r"[\s;]+", text)]  # which leaves decimal commas
        numbers = [annotations.number(each) for each in (cells if cells[4:] else text.split(",")) if each]
        label, *rest = [each for each in numbers if each is not None] or [0]
        if None in numbers or len(rest) < 4 or not float(label).is_integer():
            found.changes.append(f"dropped line {line}: it is not a class's number and four more numbers")
            continue
        if about.names and label not in about.names:
            raise UserError(
                f"{path}, line {line}: it has class {label:g}, but {about.files[0]} has no name for that "
                "number. Classes count from 0. Use the list of names that was exported with the labels."
            )
        x, y, width, height = rest[:4]
        is_polygon = len(rest) >= 6 and len(rest) % 2 == 0 and not about.has_keypoints
        box = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
        name = about.names.get(int(label), f"{label:g}")
        found.objects.append(
            Object(name, annotations.around(rest) if is_polygon else box, False, f"line {line}")
        )
    return found


def _lines(path: Path, encoding: str) -> list[tuple[int, str]]:
    _check_size(path)
    rows = text_tables.lines(path, "", encoding or "utf-8")
    return [(row.line, " ".join(row.text.split())) for row in rows if not row.text.startswith("#")]


def _check_size(path: Path) -> None:
    if path.stat().st_size > _LARGEST_FILE:
        raise UserError(f"{path}: it is larger than the limit of 10 MB. Move it out of the folder.")


def _from_yaml(path: Path, encoding: str) -> Description | None:
    _check_size(path)
    try:
        with text_tables.opened(path, encoding or "utf-8") as file:
            document = yaml.load(file.read(), yaml.BaseLoader)  # so that a class named `no` stays text
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: this is not YAML ({' '.join(str(error).split())}). Correct it.") from None
    keys = {key.lower(): value for key, value in document.items()} if isinstance(document, dict) else {}
    if "names" not in keys:
        return None
    given = keys["names"]
    names = {str(x): name for x, name in enumerate(given)} if isinstance(given, list) else given
    if not (isinstance(names, dict) and all(x.isdecimal() and isinstance(names[x], str) for x in names)):
        raise UserError(f"{path}: its names are no list. Write them as in `names: [cat, dog]`.")
    places = {
        split: [str(each) for each in (value if isinstance(value, list) else [value])]
        for key, value in keys.items()
        if (split := splits.named(key)) and value and value not in ("null", "~", "None")
    }
    numbered = {int(number): " ".join(name.split()) for number, name in names.items()}
    return Description([path], numbered, str(keys.get("path", "")), places, "kpt_shape" in keys)
