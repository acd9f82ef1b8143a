"""The two files that `tfherd init` writes."""

import json
import re
import unicodedata
from pathlib import Path

import yaml

from tfherd._base.errors import UserError
from tfherd._planning import render

FILES = ("job.yml", "inventory.yml")


def write(folder: Path) -> list[str]:
    """Returns the names written. A file that is there already is left alone."""
    missing = [name for name in FILES if not (folder / name).exists()]
    if not missing:
        raise UserError(f"{' and '.join(FILES)} are here already. Edit them, or move them away first.")
    name = run_name(folder.name)
    # YAML would take `yes` for true and 2024 for a number, and stumble over 2024-13-01.
    in_yaml = name if name[0].isalpha() and yaml.safe_load(name) == name else json.dumps(name)
    for file in missing:
        (folder / file).write_text(render.templates().get_template(f"{file}.j2").render(name=in_yaml))
    return missing


def run_name(folder_name: str) -> str:
    unaccented = unicodedata.normalize("NFKD", folder_name).encode("ascii", "ignore").decode()
    name = re.sub(r"[^A-Za-z0-9._-]+", "-", unaccented).strip("._-")[:100]
    return "job" if name.lower() in ("", "null") else name  # in a job file, null is no value even in quotes
