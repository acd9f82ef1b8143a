"""Entries of the laptop's cache: built once, and visible only when whole."""

import os
import shutil
import threading
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from tfherd.paths import cache_dir


def cached(name: str, build: Callable[[Path], None]) -> Path:
    """Return the cache's folder `name`, first calling `build` on an empty folder if it is missing."""
    entry = cache_dir() / name
    if entry.exists():
        return entry
    entry.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{entry}.lock"):
        if not entry.exists():
            partial = Path(f"{entry}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            try:
                build(partial)
                partial.rename(entry)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return entry


def write_whole(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}.partial")
    partial.write_bytes(content)
    partial.replace(path)
