"""The two files that `tfherd init` writes."""

import json
import math
import re
import unicodedata
from pathlib import Path

import yaml

from tfherd._base.errors import UserError
from tfherd._planning import render

FILES = ("job.yml", "inventory.yml")
_PHOTO_DATA, _PHOTO_SIDE, _PHOTO_BATCH = "data", 224, 16
_EPOCHS, _FEWEST_STEPS = 10, 400  # with two workers


def write(folder: Path, _photos: dict[str, object] | None = None) -> list[str]:
    """Returns the names written. A file that is there already is left alone."""
    missing = [name for name in FILES if not (folder / name).exists()]
    if not missing:
        raise UserError(f"{' and '.join(FILES)} are here already. Edit them, or move them away first.")
    name = run_name(folder.name)
    # YAML would take `yes` for true and 2024 for a number, and stumble over 2024-13-01.
    in_yaml = name if name[0].isalpha() and yaml.safe_load(name) == name else json.dumps(name)
    for file in missing:
        template = "photos.yml" if _photos and file == "job.yml" else file
        text = render.templates().get_template(f"{template}.j2").render(name=in_yaml, **_photos or {})
        (folder / file).write_text(text)
    return missing


def _for_photos(folder: Path, photos: Path) -> list[str]:
    from tfherd._data import images, splits  # here, since they load NumPy and Pillow

    for taken in filter(Path.exists, (folder / "job.yml", folder / _PHOTO_DATA)):
        raise UserError(f"{taken.name} is here already. Move it away, or run init in a new folder.")
    images.prepare(photos, folder / _PHOTO_DATA, _PHOTO_SIDE, splits.Shares())
    count = json.loads((folder / _PHOTO_DATA / "dataset.json").read_bytes())["counts"]["train"]
    steps_in_an_epoch = count / (2 * _PHOTO_BATCH)
    epochs = max(_EPOCHS, math.ceil(_FEWEST_STEPS / steps_in_an_epoch))
    settings = {
        "data": _PHOTO_DATA,
        "batch_size": _PHOTO_BATCH,
        "epochs": epochs,
        "freeze_epochs": epochs // 5,
    }
    return write(folder, {**settings, "steps_to_val": math.ceil(epochs * steps_in_an_epoch / 5)})


def run_name(folder_name: str) -> str:
    unaccented = unicodedata.normalize("NFKD", folder_name).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", unaccented).strip("._-")[:100]
    return "job" if name.lower() in ("", "null") else name  # in a job file, null is no value even in quotes
