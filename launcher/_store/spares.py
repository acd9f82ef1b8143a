"""The spares that this host holds of a run. Each is a folder, renamed into place when it was whole."""

from pathlib import Path
from typing import cast

from _tfherd_shared.spares import FORMAT, Spare, age_of
from launcher._store import OWN, history, lock

FOLDER, ABOUT = f"{OWN}/spares", "spare.json"


def held(run: Path) -> list[Spare]:
    """The oldest first."""
    found = (history.document(path) for path in run.glob(f"{FOLDER}/*/{ABOUT}"))
    readable = (cast(Spare, each) for each in found if each.get("format") == FORMAT)
    return sorted(readable, key=age_of)


def of_trials(run: Path, names: list[str]) -> dict[str, list[Spare]]:
    return {name: held(run.with_name(name)) for name in names}


def hold(run: Path, name: str) -> None:
    """For a fetch, of the run or of one of its trials. None is removed until this process ends."""
    lock.share(run.with_name(name))
