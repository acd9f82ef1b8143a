"""Find fetched runs by what a user calls them. A sweep stands for its trials."""

import glob
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path

from pydantic import BaseModel, ValidationError

from _tfherd_shared.records import READABLE_FORMATS, Document, RunRecord, Trial
from tfherd._base import events
from tfherd._base.errors import UserError, key_of, raise_all, suggest
from tfherd._base.paths import shown
from tfherd._comparing import curves, settings
from tfherd._job import job_file
from tfherd._results.folder import Results


@dataclass(frozen=True)
class Goal:
    metric: str
    direction: str  # maximize or minimize

    def __str__(self) -> str:
        return f"the {'highest' if self.direction == 'maximize' else 'lowest'} {self.metric}"


@dataclass(frozen=True)
class Run:
    name: str
    state: str
    step: int
    settings: settings.Settings
    recorded: dict[str, float | None]  # its metrics, as run.json has them
    folder: Path | None  # a trial may be known only from its sweep's list
    sweep: Path | None = None  # the folder of the sweep that lists it
    goal: Goal | None = None  # its sweep's
    is_best_of_sweep: bool = False

    @cached_property
    def curves(self) -> dict[str, curves.Curve]:
        return curves.read(self.folder / "model") if self.folder else {}

    @cached_property
    def metrics(self) -> dict[str, float | None]:
        """None stands for one that is not finite. Earlier releases recorded nothing of metrics.jsonl."""
        found = self.recorded or {name: curve.points[-1].value for name, curve in self.curves.items()}
        return {
            name: None if value is None or not math.isfinite(value) else value
            for name, value in found.items()
        }


class _Task(BaseModel):
    name: str


class _Job(BaseModel):
    command: list[str] = []
    args: Document = {}
    env: Document = {}


class _Judged(BaseModel, strict=True):
    settings: Document
    score: float | None


class _Trial(_Judged):
    name: str
    state: str
    step: int


class _TrialOf(_Judged):
    sweep_id: str
    metric: str
    direction: str
    pruned: bool


class _Sweep(BaseModel):
    metric: str
    direction: str
    best: str | None
    trials: list[_Trial]


class _Record(BaseModel):
    """All that is read of a run.json, which may have been edited or damaged."""

    state: str
    global_step: int = 0
    metrics: dict[str, float | None] = {}
    tasks: list[_Task] = []
    job: _Job = _Job()
    versions: dict[str, str | None] = {}
    sweep: _Sweep | None = None
    trial: _TrialOf | None = None


def named(words: Sequence[str], runs: Path, job_settings: Sequence[str] = ()) -> list[Run]:
    """Each word is a run's name, its folder or its job file. With none, all that `runs` holds."""
    found: list[Run] = []
    problems = []
    for word in words:
        try:
            found += _of_word(word, runs, job_settings)
        except UserError as error:
            problems.append(str(error))
    raise_all(problems)
    for folder in [] if words else _folders(runs):
        try:
            found += in_folder(folder, runs)
        except UserError as error:
            events.warn(f"{error} That run is left out.")
    if not found and words:
        raise UserError(f"{words[0]} had begun no trial when it was fetched. Fetch it again later.")
    if not found:
        raise UserError(
            f"There is no fetched run in {shown(runs)}/. Go to the folder that you deploy from, "
            "or bring one home with `tfherd fetch`."
        )
    # A trial may come up twice. What its sweep says of it counts.
    ordered = sorted(found, key=lambda run: run.sweep is not None)
    return list(
        {(run.folder.resolve() if run.folder else (run.sweep, run.name)): run for run in ordered}.values()
    )


def in_folder(folder: Path, runs: Path) -> list[Run]:
    record = _record(folder)
    if record.get("sweep"):
        return [_listed(trial, folder, record, runs) for trial in record["sweep"]["trials"]]
    trial = record.get("trial")
    return [
        Run(
            _name(folder, runs),
            "pruned" if trial and trial["pruned"] else record["state"],
            record.get("global_step", 0),
            settings.of_record(record, trial["settings"] if trial else {}),
            _with_score(record, trial["metric"], trial["score"]) if trial else {**record.get("metrics", {})},
            folder,
            goal=Goal(trial["metric"], trial["direction"]) if trial else None,
        )
    ]


def _of_word(word: str, runs: Path, job_settings: Sequence[str]) -> list[Run]:
    path = Path(os.path.expanduser(word))
    if word in (folder.name for folder in _folders(runs)):
        name = word
    elif os.path.isfile(path / "run.json") or (path.name == "run.json" and os.path.isfile(path)):
        return in_folder(Path(os.path.abspath(path if path.is_dir() else path.parent)), runs)
    elif job_file._is_a_name(path) or Path(os.path.abspath(path)).parent == runs:
        name = path.name
    elif os.path.isdir(path):
        raise UserError(f"{word} has no run.json. Name a run, its job file or its folder, as in runs/mnist.")
    else:
        name = job_file.load(path, job_settings).name
    if os.path.isfile(runs / name / "run.json"):
        return in_folder(runs / name, runs)
    sweep = runs / name.rpartition("-trial-")[0]
    listed = in_folder(sweep, runs) if sweep in _folders(runs) else []
    if trials := [run for run in listed if run.name == name]:
        return trials
    near = suggest(name, [folder.name for folder in _folders(runs)])
    raise UserError(
        f"{name} is not in {shown(runs)}/. Fetch it first: tfherd fetch {name} -i INVENTORY."
        + (f" {near}" if near.endswith("?") else "")
    )


def _folders(runs: Path) -> list[Path]:
    return sorted(record.parent for record in runs.glob("*/run.json"))


def _record(folder: Path) -> RunRecord:
    record, place = Results(folder.parent, folder.name).record(), shown(folder / "run.json")
    if record.get("format", READABLE_FORMATS[0]) not in READABLE_FORMATS:
        raise UserError(f"{place} is from a later release. Upgrade tfherd.")
    try:
        checked = _Record.model_validate(record)
    except ValidationError as invalid:
        where = f" at {key_of(invalid.errors()[0])}" if record else ""
        raise UserError(f"{place} is damaged{where}. Fetch the run again.") from None
    return {**record, **checked.model_dump(include={"metrics", "global_step"})}  # type: ignore[typeddict-item]


def _listed(trial: Trial, folder: Path, record: RunRecord, runs: Path) -> Run:
    sweep = record["sweep"]
    own_folder, own = _fetched(folder.parent, trial["name"], record.get("id"))
    return Run(
        _name(own_folder or folder.parent / trial["name"], runs),
        trial["state"],
        trial["step"],
        settings.of_record(own or record, trial["settings"]),
        _with_score(own, sweep["metric"], trial["score"]),
        own_folder,
        folder,
        Goal(sweep["metric"], sweep["direction"]),
        trial["name"] == sweep["best"],
    )


def _fetched(beside: Path, name: str, sweep_id: str | None) -> tuple[Path | None, RunRecord]:
    """A later sweep of the same name may have taken the trial's folder, and moved it aside."""
    name = os.path.basename(name)
    for folder in chain([beside / name], beside.glob(f"{glob.escape(name)}.*")):
        try:
            record = _record(folder)
        except UserError:
            continue
        if (trial := record.get("trial")) and trial["sweep_id"] == sweep_id:
            return folder, record
    return None, {}


def _with_score(record: RunRecord, metric: str, score: float | None) -> dict[str, float | None]:
    return {**record.get("metrics", {}), metric: score}


def _name(folder: Path, runs: Path) -> str:
    return folder.name if folder.parent == runs else shown(folder)
