"""Files that others may read at any moment."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from trainer._base.errors import CannotTrain


def make_folder(given: str, flag: str) -> Path:
    folder = Path(given).absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise CannotTrain(f"Cannot make the folder {folder} (--{flag}): {error.strerror}.") from None
    return folder


def write_whole(path: Path, content: bytes) -> None:
    partial = path.with_name(path.name + ".tempstate")  # as TensorFlow names its own unfinished files
    partial.write_bytes(content)
    partial.replace(path)


def write_json(path: Path, document: dict[str, Any]) -> None:
    write_whole(path, json.dumps(document, indent=2).encode() + b"\n")
