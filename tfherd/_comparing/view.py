"""A folder that shows TensorBoard a run, or a sweep's trials, and leaves what was fetched as it is.

It has links to the fetched files, and event files of its own for what TensorBoard cannot read there.
"""

import json
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from _tfherd_shared import metrics_file
from _tfherd_shared.records import Document
from tfherd._base.errors import UserError
from tfherd._base.wording import inert
from tfherd._comparing import curves, runs
from tfherd._comparing.curves import Point
from tfherd._data import records
from tfherd._results.folder import Results

_SECONDS_BETWEEN_REFRESHES = 2.0
_OURS = "events.out.tfevents.tfherd"
_STATUS = {"succeeded": "STATUS_SUCCESS", "pruned": "STATUS_SUCCESS", "failed": "STATUS_FAILURE"}


def has_curves(results: Results) -> bool:
    return bool(curves.sources(results.folder / "model") or results.record().get("sweep", {}).get("trials"))


@contextmanager
def kept_up(results: Results) -> Iterator[Path]:
    """Yields the folder, which follows the fetched files until the block ends."""
    with TemporaryDirectory(prefix="tfherd-board-") as scratch:
        view, is_over = View(results, Path(scratch, results.folder.name)), threading.Event()

        def follow() -> None:
            while not is_over.wait(_SECONDS_BETWEEN_REFRESHES):
                view.refresh()

        view.refresh()
        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield view.folder
        finally:
            is_over.set()
            thread.join()


class View:
    def __init__(self, results: Results, folder: Path) -> None:
        self.folder, self._results = folder, results
        self._logs: dict[Path, _Log] = {}

    def refresh(self) -> None:
        with suppress(OSError, UserError):  # a fetch is moving things; the next time will do
            if self._results.record().get("sweep"):
                for trial in runs.in_folder(self._results.folder, self._results.folder.parent):
                    self._show_trial(trial)
            elif self._results.folder.is_dir():
                model = self._results.folder / "model"
                for entry in model.glob("*"):
                    _link(self.folder / entry.name, entry)
                if (model / metrics_file.NAME).exists():
                    self._log(self.folder).follow(model, also=lambda name: False)

    def _show_trial(self, trial: runs.Run) -> None:
        """The HParams tab has a column for each scalar in or below a trial's folder, and shows only five.

        So the trial's own subfolders stand beside it, and the folder has the scores by their usual names.
        """
        assert trial.goal
        metric, score = trial.goal.metric, trial.recorded[trial.goal.metric]
        log = self._log(self.folder / os.path.basename(trial.name))
        log.add_once("start", _session_start(trial))
        if trial.folder:
            model = trial.folder / "model"
            for entry in model.glob("*"):
                beside = log.folder.with_name(f"{log.folder.name}.{entry.name}")
                _link(beside if entry.is_dir() else log.folder / entry.name, entry)
            log.follow(model, also=lambda name: name == metric or name.startswith("val_"))
        if score is not None:  # which need not be the curve's last value. The capital sorts it first.
            log.add_points(f"Sweep/{metric}", [Point(trial.step, score, time.time())])
        if trial.state in _STATUS:
            log.add_once("end", _session_end(_STATUS[trial.state]))

    def _log(self, folder: Path) -> "_Log":
        if folder not in self._logs:
            folder.mkdir(parents=True, exist_ok=True)
            self._logs[folder] = _Log(folder)
            self._logs[folder].add_once("version", {"file_version": "brain.Event:2"})
        return self._logs[folder]


@dataclass
class _Log:
    """Our event file in one folder. It only grows, since TensorBoard reads nothing twice."""

    folder: Path
    _written: set[object] = field(default_factory=set)
    _last: dict[str, object] = field(default_factory=dict)
    _seen: object = None

    def follow(self, model: Path, also: Callable[[str], bool]) -> None:
        """Add the curves of metrics.jsonl, and `also` those from subfolders."""
        now = [(path, (found := path.stat()).st_size, found.st_mtime_ns) for path in curves.sources(model)]
        if now != self._seen:
            for name, curve in curves.read(model).items():
                if curve.source == model / metrics_file.NAME or (curve.source != model and also(name)):
                    self.add_points(name, curve.points)
            self._seen = now

    def add_points(self, name: str, points: list[Point]) -> None:
        """Those that are new. The tab shows the one written last, so that must be the curve's last."""
        new = [point for point in points[:-1] if (name, point.step, point.value) not in self._written]
        if new or self._last.get(name) != points[-1][:2]:
            new.append(points[-1])
        self._append(
            {"wall_time": time, "step": step, "summary": {"value": [{"tag": name, "simple_value": value}]}}
            for step, value, time in new
        )
        self._written.update((name, point.step, point.value) for point in new)
        self._last[name] = points[-1][:2]

    def add_once(self, what: str, event: Document) -> None:
        if what not in self._written:
            self._append([{"wall_time": time.time(), **event}])
            self._written.add(what)

    def _append(self, events: Iterable[Document]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        if content := b"".join(records._framed(Event(**event).SerializeToString()) for event in events):
            with (self.folder / _OURS).open("ab") as file:
                file.write(content)


def _link(link: Path, target: Path) -> None:
    if not os.path.lexists(link):
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(target)


def _session_start(trial: runs.Run) -> Document:
    def as_hparam(value: object) -> Document:
        if isinstance(value, bool):
            return {"bool_value": value}
        if isinstance(value, int | float):
            return {"number_value": value}
        return {"string_value": inert(value if isinstance(value, str) else json.dumps(value))}

    hparams = {inert(key): as_hparam(value) for key, value in trial.settings.swept.items()}
    return _of_the_tab("session_start_info", {"hparams": hparams, "group_name": inert(trial.name)})


def _session_end(status: str) -> Document:
    return _of_the_tab("session_end_info", {"status": status})


def _of_the_tab(kind: str, info: Document) -> Document:
    from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData

    plugin = {"plugin_name": "hparams", "content": HParamsPluginData(**{kind: info}).SerializeToString()}
    return {"summary": {"value": [{"tag": f"_hparams_/{kind}", "metadata": {"plugin_data": plugin}}]}}
