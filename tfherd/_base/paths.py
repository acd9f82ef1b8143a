"""Where things are on the laptop."""

import os
from importlib.metadata import version
from pathlib import Path

VERSION = version("tfherd")
_PARENT = Path(__file__).resolve().parents[2]

# A checkout is the collection; a wheel installs it beside this package.
COLLECTION = _PARENT if (_PARENT / "galaxy.yml").exists() else _PARENT / "ansible_collections/tfherd/cluster"
SHARED = _PARENT / "_tfherd_shared"
ROLES = sorted(path.parent.name for path in COLLECTION.glob("roles/*/tasks"))


def cache_dir() -> Path:
    if chosen := os.environ.get("TFHERD_CACHE"):
        return Path(chosen).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfherd"


def shown(path: Path) -> str:
    """The short form of a path, for messages."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
