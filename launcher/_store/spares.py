"""The spares that this host holds of a run. Each is a folder, renamed into place when it was whole."""

from contextlib import suppress
from pathlib import Path
from typing import cast

from _tfherd_shared.spares import FORMAT, Spare, SpareFile, age_of
from launcher._store import OWN, history, lock

FOLDER, ABOUT = f"{OWN}/spares", "spare.json"


def held(run: Path) -> list[Spare]:
    """The oldest first, each without the files that it has lost."""
    found = (history.document(path) for path in run.glob(f"{FOLDER}/*/{ABOUT}"))
    readable = (_as_it_is(run, cast(Spare, each)) for each in found if each.get("format") == FORMAT)
    return sorted(readable, key=age_of)


def of_trials(run: Path, names: list[str]) -> dict[str, list[Spare]]:
    return {name: held(run.with_name(name)) for name in names}


def hold(run: Path, name: str) -> None:
    """For a fetch, of the run or of one of its trials. None is removed until this process ends."""
    lock.share(run.with_name(name))


def _as_it_is(run: Path, spare: Spare) -> Spare:
    def is_intact(name: str, file: SpareFile) -> bool:
        with suppress(FileNotFoundError, NotADirectoryError):
            return "link" in file or (run / spare["folder"] / name).stat().st_size == file["size"]
        return False

    return spare | {"files": {name: file for name, file in spare["files"].items() if is_intact(name, file)}}
