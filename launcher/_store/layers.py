"""Check the layers of a run's home. Their manifests here have only stamps; the laptop has the hashes."""

import os
from pathlib import Path

from launcher._store import manifest
from launcher._store.manifest import Listing, Manifest

_MANIFEST = ".tfherd-manifest.json"
_OURS = (_MANIFEST, f"{_MANIFEST}.tempstate", "__pycache__")  # Python writes its bytecode anew


def check(run: Path, layers: list[str]) -> dict[str, str]:
    """Each is sound, doubtful or missing."""
    return {layer: _state(_folder(run, layer)) for layer in layers}


def verify(run: Path, layer: str, listed: dict[str, tuple[str, int]], mtime_ns: int) -> list[str]:
    """Returns the files that are lost or changed. `listed` has each one's content and size, as built."""
    folder = _folder(run, layer)
    found = _listing(folder)
    damaged = [
        name
        for name, (content, size) in listed.items()
        if not (stamp := found.get(name))
        or (stamp[:2] != (size, mtime_ns) and manifest.content_of(folder / name, stamp) != content)
    ]
    if not damaged:
        trust(run, [layer], list(listed))
    return damaged


def trust(run: Path, layers: list[str], names: list[str] | None = None) -> None:
    """As they are now, just installed or verified."""
    for folder in (_folder(run, layer) for layer in layers):
        found = _listing(folder)
        listed = dict.fromkeys(found if names is None else [*names, *filter(_is_folder, found)], "")
        try:
            manifest.write(folder / _MANIFEST, listed, found)
        except FileNotFoundError:  # a host that shares this home has just written it
            continue


def _folder(run: Path, layer: str) -> Path:
    return run.parents[1] / "layers" / layer


def _listing(folder: Path) -> Listing:
    return manifest.listing(folder, shared=True, passing_over=_OURS)


def _is_folder(name: str) -> bool:
    return name.endswith("/")


def _state(folder: Path) -> str:
    if not os.path.isdir(folder):
        return "missing"
    listed, found = Manifest(folder / _MANIFEST), _listing(folder)
    is_sound = listed.is_just(found) or (
        listed.entries and all(found.get(name) == tuple(entry[1:]) for name, entry in listed.entries.items())
    )
    return "sound" if is_sound else "doubtful"
