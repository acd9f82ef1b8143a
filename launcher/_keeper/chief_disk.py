"""All that the keeper does in the chief's folder. If that is on another host, its supervisord serves this."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypedDict

from _tfherd_shared.files import write_json
from _tfherd_shared.records import Launch, Progress, RunRecord, SupervisorPlan
from launcher._keeper import cut_saves
from launcher._keeper.mirror import Sender
from launcher._keeper.record_file import RecordFile
from launcher._keeper.saves import Saves
from launcher._keeper.script_progress import Traces
from launcher._keeper.spare.copier import Copier
from launcher._store import history, results
from launcher._store.run_folder import RunFolder


class Sight(TypedDict):
    progress: Progress
    stop_requested: bool
    # These three are by the chief's clock, and only their changes count.
    written_at: float | None  # of the chief's last write, if that was asked for
    saved_at: float | None  # likewise, of its last save, unless one may be under way
    copied_at: float
    curve: list[tuple[int, float]]  # the points that are new


class Disk(Protocol):
    def look(self, scans: bool, is_last: bool, points_known: int) -> Sight: ...
    def send_checkpoints_to(self, host: str) -> None: ...
    def undo_cut_saves(self) -> None: ...
    def note_the_model(self) -> Launch: ...
    def write(self, record: RunRecord) -> None: ...
    def finish_the_spare(self, record: RunRecord) -> None: ...


class ChiefDisk:
    def __init__(self, run: RunFolder, supervisors: dict[str, SupervisorPlan], watched: str = "") -> None:
        """`watched` is the metric whose curve is wanted."""
        self._run, self._watched = run, watched
        self._launch, plan = run.launch(), run.plan()
        self._built_in, self._inputs = plan["rules"]["built_in"], plan["inputs"]
        self._senders = {
            host: Sender(run.root / "model", host, endpoint, self._launch["secret"], time.monotonic)
            for host, endpoint in supervisors.items()
        }
        self._spare = Copier(run, supervisors, self._launch["secret"])
        self._record = RecordFile(run.record)
        self._open_the_model()

    def look(self, scans: bool, is_last: bool, points_known: int) -> Sight:
        progress = self._run.read_progress()
        is_a_scripts = not (progress or self._built_in)
        traced = self._traces.progress(is_last) if is_a_scripts or self._watched else {}
        if is_a_scripts:
            progress = traced | ({"warnings": warnings} if (warnings := self._run.read_warnings()) else {})
        if self._spare.warnings:
            progress = progress | {"warnings": [*progress.get("warnings", []), *self._spare.warnings]}
        written = self._write_times() if scans else {}
        return {
            "progress": progress,
            "stop_requested": self._run.stop_request.exists(),
            "written_at": max(written.values(), default=None),
            "saved_at": self._saves.last_whole(written) if scans else None,
            "copied_at": max((sender.copied_at for sender in self._senders.values()), default=0),
            "curve": self._traces.curve[points_known:],
        }

    def send_checkpoints_to(self, host: str) -> None:
        self._senders[host].wake()

    def undo_cut_saves(self) -> None:
        for folder in ("model", "work"):
            cut_saves.undo(self._run.root / folder)

    def note_the_model(self) -> Launch:
        """If the tasks must begin anew, what they write must not replace what a laptop has fetched."""
        root = self._run.root
        if _is_deleted(self._model) or history.model_is_lost(root):
            self._launch = history.branch(root, self._launch)
            self._close_the_model()
            self._open_the_model()
        history.note_model(root)
        return self._launch

    def write(self, record: RunRecord) -> None:
        self._spare.follow(record)
        if not self._record.has_reserve:
            write_json(self._run.root / "inputs.json", self._inputs)
        self._record.write(record)

    def finish_the_spare(self, record: RunRecord) -> None:
        """Once all tasks have ended, and while the other hosts still answer."""
        self._spare.finish(record)

    def has_results(self) -> bool:
        """Logs do not count, since a run cannot go on from them."""
        found = results.in_folder(self._run.root, self._run.root, in_versions=False)
        return any(not (name.endswith("/") or name.startswith("logs/")) for name in found)

    def give_up(self) -> None:
        """The chief of a run that has no results yet goes to another host."""
        for name in ("run.json", "run.reserve", "progress.json"):
            (self._run.root / name).unlink(missing_ok=True)
        self.close()

    def close(self) -> None:
        self._spare.close()
        self._close_the_model()

    def _close_the_model(self) -> None:
        with suppress(OSError):
            os.close(self._model)

    def _open_the_model(self) -> None:
        self._traces, self._saves = Traces(self._run.root / "model", self._watched), Saves()
        (self._run.root / "model").mkdir(exist_ok=True)  # it may have been lost while no keeper looked
        self._model = os.open(self._run.root / "model", os.O_RDONLY)  # to tell it from another of that name

    def _write_times(self) -> dict[Path, float]:
        # Unlike rglob, os.walk goes on when a folder vanishes.
        walk = os.walk(self._run.root / "model")
        paths = [Path(folder, name) for folder, folders, files in walk for name in folders + files]
        return {path: _written_at(path) for path in [self._run.progress, *paths]}


def _is_deleted(folder: int) -> bool:
    try:
        return not os.fstat(folder).st_nlink
    except OSError:  # as NFS tells it
        return True


def _written_at(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0
