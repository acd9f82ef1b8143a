"""Write a file of a run so that whoever reads it meanwhile finds all of the old, or all of the new."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Mapping


def write_whole(path: Path, content: bytes | str) -> None:
    partial = path.with_name(path.name + ".tempstate")  # as TensorFlow names its own unfinished files
    partial.write_bytes(content.encode() if isinstance(content, str) else content)
    partial.replace(path)


def write_json(path: Path, document: Mapping[str, object]) -> None:
    write_whole(path, json.dumps(document, indent=2) + "\n")
