"""Which files of the chief's folder go into a spare: of each series, the newest save that is whole."""

import json
import os
import re
import stat
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from _tfherd_shared import spares
from _tfherd_shared.spares import GROWS, PART
from launcher._keeper import mirror
from launcher._standalone import parcel
from launcher._store import copies, manifest
from launcher._store.manifest import Listing

_MOST_FILES = 300  # checkpoints first
_LARGEST_LOG = 32 << 20
_MOST_LOOKS_TO_SETTLE = 5  # a file that is saved more often than it is looked at never does
_LEFT_OUT = re.compile(r"tfevents[^/]*$|\.tempstate|\.tmp[^/]*$|_temp(_\w{32})?/|^model/debug/")
_HDF5, _ZIP = b"\x89HDF\r\n\x1a\n", b"PK\x03\x04"
_LARGEST_STEP = 10**9  # beyond that, a number in a name is a time


@dataclass
class Choice:
    files: Listing = field(default_factory=dict)
    series: dict[str, str] = field(default_factory=dict)  # by file
    lists: dict[str, bytes] = field(default_factory=dict)  # as they were when they were read
    unfinished: set[str] = field(default_factory=set)  # series, of which a spare keeps what it has

    def put_off(self, name: str) -> None:
        """That file's series."""
        series = self.series[name]
        self.unfinished.add(series)
        self.files = {each: stamp for each, stamp in self.files.items() if self.series[each] != series}

    def newest(self) -> tuple[str | None, int | None]:
        """The checkpoint to resume from, and the step in its name."""
        return next(map(_checkpoint_and_step, self._newest_first()), (None, None))

    def step(self, reported: int) -> int | None:
        """Scripts often save last.pt just after step-100.pt, so an earlier name may have to tell."""
        if (step := self.newest()[1]) is not None:
            return step
        if reported and not all(map(GROWS.search, self.files)):
            return reported
        steps = (_checkpoint_and_step(name)[1] for name in self._newest_first() if not _is_best(name))
        return next(filter(None, steps), None)

    def _newest_first(self) -> list[str]:
        return sorted(
            filter(spares.is_weights, self.files),
            key=lambda name: (not _is_best(name), name.endswith(".index"), self.files[name][1]),
            reverse=True,
        )


class Chooser:
    """It remembers its last look, since a file that has changed since then may be half written."""

    def __init__(self, run: Path, with_work: bool) -> None:
        self._run = run
        self._code = copies.Copy(run / copies.WORK, run / copies.WORK / copies.WORK_MANIFEST)
        self._with_work = with_work
        self._found: Listing = {}
        self._whole: Listing = {}  # so that each is checked once
        self._waited = Counter[str]()  # looks, by series
        self._chosen_at: dict[str, int] = {}  # by series, which must not go back to an older save

    def choose(self, is_last: bool = False) -> Choice:
        """`is_last` says that no task runs any more."""
        self._before, self._found, self._is_last = self._found, self._listing(), is_last
        self._whole = {name: stamp for name, stamp in self._whole.items() if self._found.get(name) == stamp}
        self._lists = {
            name: text
            for name in self._found
            if spares.is_list(name) and (text := mirror.read_list(self._run / name))
        }
        self._listed = {
            os.path.join(os.path.dirname(name), prefix): (name, not place)
            for name, text in self._lists.items()
            for place, prefix in reversed(list(enumerate(mirror.newest_first(text))))
        }
        choice = Choice()
        every = _by_series(self._found.keys() - self._lists.keys(), "")
        for series in sorted(every, key=lambda series: _importance(series, every[series])):
            if len(choice.files) >= _MOST_FILES:
                break
            self._is_patient = self._waited[series] < _MOST_LOOKS_TO_SETTLE
            chosen = self._newest_whole(every[series], self._chosen_at.get(series, 0))
            self._waited[series] = 0 if chosen else self._waited[series] + 1
            if not chosen:
                choice.unfinished.add(series)
            elif len(chosen) <= _MOST_FILES:
                self._chosen_at[series] = self._saved_at(name for name in chosen if name not in self._lists)
                choice.files |= {name: self._found[name] for name in chosen}
                choice.series |= dict.fromkeys(chosen, series)
        choice.lists = {name: text for name, text in self._lists.items() if name in choice.files}
        return choice

    def _listing(self) -> Listing:
        found = {f"model/{name}": stamp for name, stamp in manifest.listing(self._run / "model").items()}
        for name, stamp in self._code.listing().items() if self._with_work else ():
            is_saved = spares.is_weights(name) or spares.is_list(name)
            if is_saved and tuple(self._code.manifest.entries.get(name, ())[1:3]) != stamp[:2]:
                found[f"{copies.WORK}/{name}"] = stamp
        return {
            name: stamp
            for name, stamp in found.items()
            if (stat.S_ISREG(stamp[2]) or stat.S_ISLNK(stamp[2]))
            and not (_LEFT_OUT.search(name) or (GROWS.search(name) and stamp[0] > _LARGEST_LOG))
        }

    def _newest_whole(self, saves: Mapping[str, list[str]], not_before: int = 0) -> list[str]:
        def age(save: str) -> tuple[object, ...]:
            return self._listed.get(save, ("", False))[1], self._saved_at(saves[save]), spares.numbers(save)

        for place, save in enumerate(sorted(saves, key=age, reverse=True)):
            if place and self._saved_at(saves[save]) < not_before:
                break
            if chosen := self._if_whole(save, saves[save]):
                return chosen
        return []

    def _if_whole(self, save: str, names: list[str]) -> list[str]:
        if all(name.startswith(f"{save}/") for name in names):
            inner = [self._newest_whole(saves) for saves in _by_series(names, f"{save}/").values()]
            return [name for chosen in inner for name in chosen] if all(inner) else []
        if all(GROWS.search(name) or stat.S_ISLNK(self._found[name][2]) for name in names):
            return names
        listing, _ = self._listed.get(save, ("", False))  # which TensorFlow writes after the checkpoint
        has_settled = all(self._before.get(name) == self._found[name] for name in names)
        if not (
            has_settled or listing or self._is_last or not self._is_patient or _is_json(self._run / save)
        ):
            return []
        if any(name not in self._whole for name in names) and not self._is_whole(save, names):
            return []
        self._whole |= {name: self._found[name] for name in names}
        return [*names, *filter(None, [listing])]

    def _is_whole(self, save: str, names: list[str]) -> bool:
        path = self._run / save
        stamps = {name: list(self._found[name][:2]) for name in names}
        with suppress(OSError):
            return (
                not path.with_name(f".{path.name}.tempstate-kept").exists()  # a script is saving over it
                and _has_all_parts(path, [name.removeprefix(save) for name in names])
                and all(_has_its_end(self._run / name) for name in names)
                and (self._is_last or not parcel.in_flux(self._run, stamps))
            )
        return False

    def _saved_at(self, names: Iterable[str]) -> int:
        return max(self._found[name][1] for name in names)


def _is_best(name: str) -> bool:
    return "best" in name.lower()


def _checkpoint_and_step(name: str) -> tuple[str, int | None]:
    name = part[1] if (part := PART.fullmatch(name)) else name
    numbers = [] if "epoch" in name and "step" not in name else spares.numbers(name)
    step = (numbers[-1] if part or "step" in name else numbers[0]) if numbers else None
    return name, step if step is None or step < _LARGEST_STEP else None


def _by_series(names: Iterable[str], within: str) -> dict[str, dict[str, list[str]]]:
    """The files of each save of each series."""
    found: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for name in names:
        found[spares.series_of(name, within)][spares.save_of(name, within)].append(name)
    return found


def _importance(series: str, saves: Mapping[str, list[str]]) -> tuple[bool, int, str]:
    has_weights = any(spares.is_weights(name) for names in saves.values() for name in names)
    return not has_weights, series.count("/"), series


def _has_all_parts(prefix: Path, endings: Collection[str]) -> bool:
    """Other programs write files named .index too."""
    shards = [ending for ending in endings if ending.startswith(".data-")]
    has_index = ".index" in endings and mirror.is_table(Path(f"{prefix}.index"))
    if shards:
        return has_index and any(len(shards) == int(shard.rpartition("-")[2]) for shard in shards)
    return not has_index and [*endings] != [".meta"]


def _is_json(path: Path) -> bool:
    """Such a file, written with each save, tells by itself that it is whole."""
    with suppress(OSError, ValueError, RecursionError):
        return (
            path.suffix == ".json" and path.stat().st_size < 1 << 20 and bool(json.loads(path.read_bytes()))
        )
    return False


def _has_its_end(path: Path) -> bool:
    """A script that is killed while it saves leaves a file that is closed, and cut short."""
    with path.open("rb") as file:
        head, size = file.read(64), os.fstat(file.fileno()).st_size
        if PART.fullmatch(path.name):
            return True
        if head.startswith(_ZIP):  # as .pt, .npz and .keras are
            from zipfile import is_zipfile  # here, so that runs start sooner

            return is_zipfile(file)
    if head.startswith(_HDF5) and len(head) == 64:
        width, first = (head[13], 24 + 4 * head[8]) if head[8] < 2 else (head[9], 12)
        return int.from_bytes(head[first + 2 * width : first + 3 * width], "little") == size
    return bool(size) or not spares.is_weights(path.name)
