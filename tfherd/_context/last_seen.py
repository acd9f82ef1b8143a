"""What `ls` saw when it last ran in this folder. It may be lost at any time."""

import hashlib
import json
import os
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tfherd._base.cache import write_whole
from tfherd._base.paths import cache_dir


@dataclass(frozen=True)
class Seen:
    names: list[str] = field(default_factory=list)  # of runs, for the shell's completion
    sizes: dict[str, int] = field(default_factory=dict)  # of shipped folders, by their content's hash


def recall() -> Seen:
    try:
        found = json.loads(_place().read_bytes())
        return Seen([*map(str, found["names"])], {name: int(size) for name, size in found["sizes"].items()})
    except (OSError, ValueError, TypeError, KeyError, AttributeError):
        return Seen()


def note(seen: Seen) -> None:
    with suppress(OSError):
        write_whole(_place(), json.dumps({"format": 1, **vars(seen)}).encode())


def _place() -> Path:
    return cache_dir() / "listings" / f"{hashlib.sha256(os.getcwdb()).hexdigest()[:16]}.json"
