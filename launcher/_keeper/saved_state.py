"""What a keeper keeps on disk, so that the next one of the same launch goes on with the running tasks."""

from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from _tfherd_shared.files import write_json
from _tfherd_shared.records import Document
from launcher._keeper.machine import Exit, Fault, State
from launcher._store import history
from launcher._store.run_folder import RunFolder

_FORMAT = 1


@dataclass(frozen=True)
class Saved:
    state: State
    began_at: float
    started_at: dict[str, float]
    tasks: dict[str, Exit | None]
    placement: Document  # of a run that the keeper places


class SavedState:
    """Of one run or trial."""

    def __init__(self, run: RunFolder, name: str) -> None:
        self._path = _folder(run) / f"{name}.json"
        self._written: Saved | None = None

    def read(self) -> Saved | None:
        if not (found := history.document(self._path)):
            return None
        fault = found["state"]["fault"]
        return Saved(
            State(**found["state"] | {"fault": fault and Fault(**fault)}),
            found["began_at"],
            found["started_at"],
            {task: ended and Exit(**ended) for task, ended in found["tasks"].items()},
            found["placement"],
        )

    def write(self, saved: Saved) -> None:
        if saved != self._written:
            with suppress(OSError):  # a full disk must not end the supervision
                self._path.parent.mkdir(exist_ok=True)
                write_json(self._path, {"format": _FORMAT, **asdict(saved)})
                self._written = saved

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink()


def note_start(run: RunFolder) -> None:
    """One byte for each, which even a full disk takes."""
    _folder(run).mkdir(exist_ok=True)
    with (_folder(run) / "starts").open("ab") as file:
        file.write(b"\n")


def starts(run: RunFolder) -> int:
    """Of keepers on this host, in this launch."""
    path = _folder(run) / "starts"
    return path.stat().st_size if path.exists() else 0


def _folder(run: RunFolder) -> Path:
    return run.frozen / "keeper"
