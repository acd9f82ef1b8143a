"""The one rule: whatever is in a run's folder and in no manifest is a result.

The exceptions are tmp/, __pycache__/, our own files, what NFS keeps of deleted ones, and copies of what was
shipped. A result is moved aside, never replaced.
It is removed only once a laptop holds the same content.
"""

import itertools
import os
import re
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from _tfherd_shared.content import EXECUTABLE, is_deleted, key
from launcher._store import OWN, copies, history, manifest, own_file, versions
from launcher._store.copies import Copy
from launcher._store.manifest import Listing, Manifest

# Of the run as a whole. What is not named here belongs to one history.
_OF_THE_RUN = (OWN, "tmp", "stop", "run.reserve", "model.tempstate")
_OF_A_HOST = ("uses", "staging", "staged", "frozen")
_RECORDS = ("id", "run.json", "progress.json", "inputs.json", "collected")
_BYTECODE = ("__pycache__",)


def of_one_history(folder: Path) -> list[Path]:
    """What is at the top of the run's folder, or of one in earlier/, but for what was shipped or is ours."""
    shipped = versions.in_run(folder) if folder.parent.name != "earlier" else []
    is_ours: dict[str, Callable[[Path], object]] = {
        **dict.fromkeys(versions.KINDS, shipped.__contains__),
        **dict.fromkeys(("errands", "parcels"), lambda path: re.fullmatch("[0-9a-f]{8}", path.name)),
        "hosts": lambda path: any((path / name).is_dir() for name in _OF_A_HOST),
        "earlier": lambda path: folder.parent.name != "earlier" and path.is_dir(),
    }
    found = []
    for top in sorted(folder.iterdir()):
        if top.name in is_ours and top.is_dir():  # where a script's ../data or the like may lead too
            found += [path for path in sorted(top.iterdir()) if not is_ours[top.name](path)]
        elif top.name not in (*_OF_THE_RUN, copies.DATA) and not is_deleted(top.name):
            found.append(top)
    return found


def in_folder(run: Path, folder: Path, *, in_versions: bool = True) -> Listing:
    """`folder` is `run`, or one in its earlier/. Only the model's folders are listed."""
    found: Listing = {}

    def add(top: Path, inner: Listing) -> None:
        prefix = f"{top.relative_to(folder)}/"
        found.update((prefix + name, stamp) for name, stamp in inner.items())

    for top in of_one_history(folder):
        if top.parent == folder and top.name.removesuffix(".tempstate") in _RECORDS:
            continue
        if top.is_symlink() or not top.is_dir():
            with suppress(FileNotFoundError):
                found[str(top.relative_to(folder))] = manifest.stamp_of(top)
        elif top == folder / copies.WORK:
            add(top, _in_work(top))
        else:
            add(top, manifest.listing(top, passing_over=() if top.name == "model" else _BYTECODE))
    data = Copy(folder / copies.DATA, own_file(folder, copies.DATA_MANIFEST))
    add(data.folder, _unlisted(data.folder, data.listing(), data.manifest))
    for version in versions.in_run(run) if folder == run else ():
        if in_versions or not versions.manifest_path(version).exists():
            add(version, in_version(version))
    model = os.path.realpath(run / "model")
    return {
        name: stamp
        for name, stamp in found.items()
        if stat.S_ISREG(stamp[2])
        or stamp == manifest.OF_A_CLOSED_FOLDER
        or (stat.S_ISDIR(stamp[2]) and name.startswith("model/"))
        or (stat.S_ISLNK(stamp[2]) and (name.startswith("model") or os.path.realpath(folder / name) != model))
    }


def in_version(version: Path) -> Listing:
    found = _unlisted(version, manifest.listing(version, shared=True), versions.manifest_of(version))
    return {name: manifest.stamp_of(version / name) for name in found}


class Shipped:
    """The keys of all that the laptop has sent this run."""

    def __init__(self, run: Path) -> None:
        self._run = run

    def __contains__(self, wanted: object) -> bool:
        return any(wanted in self._keys_of(version) for version in self._versions)

    @cached_property
    def _versions(self) -> dict[Path, set[str | None] | None]:
        sweep = history.read(self._run).get("sweep")  # which has a trial's code and data
        runs = [self._run, *([self._run.with_name(sweep)] if sweep else [])]
        return dict.fromkeys(version for run in runs for version in versions.in_run(run))

    def _keys_of(self, version: Path) -> set[str | None]:
        if (keys := self._versions[version]) is None:
            listed = versions.manifest_of(version).listed()
            keys = self._versions[version] = {key(name, content) for name, content in listed.items()}
        return keys


class Aside:
    """A new folder in the run's kept/, made when the first file is moved there."""

    def __init__(self, run: Path, folder: Path | None = None) -> None:
        self._run = run
        stem = f"kept/{time.strftime('%Y%m%d-%H%M%S')}"
        names = (run / (stem + "+" * count) for count in itertools.count())
        self.folder = folder or next(name for name in names if not name.exists())
        self.moved: list[str] = []

    def move(self, path: Path) -> None:
        name = str(path.relative_to(self._run))
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        manifest.open_up(path.parent, deep=False)
        manifest.open_up(path, deep=False)
        path.rename(self.folder / name)
        self.moved.append(name)


def note(what: str, names: Iterable[str], where: Path | str = "") -> dict[str, object]:
    """Something for the laptop to tell: tfherd/_steps/_notes.py has the words."""
    every = sorted(names)
    return {"what": what, "count": len(every), "names": every[:3], "where": str(where)}


def _unlisted(folder: Path, found: Listing, listed: Manifest) -> Listing:
    if listed.is_just(found):
        return {}
    known = listed.entries
    have = manifest.contents(folder, found, known, known)
    return {
        name: stamp
        for name, stamp in found.items()
        if (
            name not in known
            or have[name].removesuffix(EXECUTABLE) != known[name][0].removesuffix(EXECUTABLE)
        )
        and _BYTECODE[0] not in name.split("/")
    }


def _in_work(work: Path) -> Listing:
    copy = Copy(work, work / copies.WORK_MANIFEST)
    found = _unlisted(work, copy.listing(), copy.manifest)
    untouched = copied_by_format_1(work, found)
    return {name: stamp for name, stamp in found.items() if name not in untouched}


def copied_by_format_1(work: Path, found: Listing) -> list[str]:
    """It listed only the code's names, once it had copied them all."""
    path = work / copies.WORK_MANIFEST
    names = set(history.document(path).get("names", ()))
    return [
        name
        for name, stamp in found.items()
        if name.rstrip("/") in names and stamp[1] <= path.stat().st_mtime_ns
    ]
