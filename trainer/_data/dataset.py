"""A data folder's dataset.json."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from trainer._base.errors import CannotTrain

_FORMAT = 1
_MADE_BY = {"pictures": "images", "text": "text", "boxes": "voc"}


def described(folder: Path) -> dict[str, Any] | None:
    """Without its lists of what was skipped or mended."""
    path = folder / "dataset.json"
    if not path.exists():
        return None
    try:
        about = dict(json.loads(path.read_text(encoding="utf-8-sig")))
    except (ValueError, TypeError) as error:
        raise CannotTrain(f"{path} must be JSON with classes and size: {error!r}") from None
    if about.get("format", _FORMAT) != _FORMAT:
        raise CannotTrain(f"{path} has format {about['format']}. Upgrade tfherd.")
    return {key: value for key, value in about.items() if key not in ("skipped", "changes")}


def prepared(folder: Path, content: str) -> dict[str, Any] | None:
    """Of a folder to train on. Only labelled pictures can do without one."""
    maker = f"`tfherd prepare {_MADE_BY[content]}`"
    cure = f"Point the job's data (--dataset_dir, by hand) at a folder from {maker}."
    if not (folder / "train.tfrecords").is_file():
        raise CannotTrain(f"{folder / 'train.tfrecords'} is missing. {cure}")
    about = described(folder)
    found = (about or {}).get("content", "pictures")
    if found != content:
        raise CannotTrain(f"{folder} holds {found}, and this model needs {content}. {cure}")
    return about


def has_other_classes(folder: Path, classes: list[str]) -> bool:
    """Scores on such data mean nothing, even if the number of classes is the same."""
    about = described(folder)
    return bool(about and about.get("classes") != classes)


def check_classes(folder: Path, classes: list[str]) -> None:
    if has_other_classes(folder, classes):
        raise CannotTrain(
            f"{folder / 'dataset.json'} lists other classes than the checkpoint was trained on "
            f"({', '.join(map(str, classes[:5]))}{', ...' if classes[5:] else ''}). Use data with the "
            "checkpoint's classes."
        )
