"""Fetch a sweep's trials from one host. Each is an ordinary pass, but they share calls and one transfer."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from _tfherd_shared.records import Document, RunRecord, is_live
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._context.step import HostStep
from tfherd._context.store import Field, Store
from tfherd._results.history import folders
from tfherd._results.history.survey import Survey
from tfherd._steps import _trials
from tfherd._steps._fetched import Extent, Fetched, OfTrials
from tfherd._steps._fetching import Pass, Stamps
from tfherd._steps._fetching_spares import SparePass
from tfherd._steps._trials import OnHost
from tfherd._transport import calls as _calls
from tfherd._transport import files as _files


class _Trial(Store):
    record = Field[RunRecord]()  # by name, from its chief's host
    fetcher = Field[str]()  # by name and place: of the hosts that share a home


def of_chiefs(step: HostStep, sweep: RunRecord, extent_of: Callable[[str], Extent]) -> bool:
    """The trials whose record this host has. A host that shares its home cannot tell whether they run."""
    found = _trials.index(step, sweep)
    if not step.needs.all_histories or extent_of("") == "events":
        found = {name: each for name, each in found.items() if each.sweep_id in (None, sweep.get("id"))}
    own = {
        name: each
        for name, each in found.items()
        if each.has_record and (each.chief == step.host or each.chief not in step.cluster.hosts)
    }
    OfTrials(step.state.folder, step.host).others.write({n: found[n] for n in found if n not in own})
    return _fetch(step, sweep, own, extent_of)


def of_others(step: HostStep, sweep: RunRecord, extent_of: Callable[[str], Extent]) -> bool:
    """Once all hosts are through with `of_chiefs`: only a trial's record tells where the rest belongs."""
    wanted = {}
    for name, each in (OfTrials(step.state.folder, step.host).others.get() or {}).items():
        is_home = _Trial(step.state.folder, name).record.exists
        if not is_home if each.has_record else is_home or step.needs.all_histories:
            wanted[name] = each
    return _fetch(step, sweep, wanted, extent_of) | _fetch_spares(step, extent_of)


def _fetch_spares(step: HostStep, extent_of: Callable[[str], Extent]) -> bool:
    """Whole, since they are the only copies if the trial's own host did not answer."""
    kept, has_changed = OfTrials(step.state.folder, step.host), False
    wanted = {
        name: _Trial(step.state.folder, name).record.get() or RunRecord()
        for name, each in (kept.others.get() or {}).items()
        if each.has_spares and (extent_of(name) == "all" or not _Trial(step.state.folder, name).record.exists)
    }
    for records in _trials.in_batches({name: each for name, each in wanted.items() if not is_live(each)}):
        with _calls.to(step.link) as calls:
            held = calls("spares.of_trials", names=[*records])
        by_name = kept.fetched.get() or {}
        for name, spare in ((trial, each) for trial in held for each in held[trial]):
            if (bringing := SparePass(step, extent_of(name), name)).lacks_any(spare):
                bringing.bring(spare, is_present=records[name].get("id") in (None, spare["record"]["id"]))
                by_name.setdefault(name, Fetched()).add(bringing.fetched)
                has_changed = True
        kept.fetched.write(by_name)
    return has_changed


def _fetch(
    step: HostStep, sweep: RunRecord, found: dict[str, OnHost], extent_of: Callable[[str], Extent]
) -> bool:
    kept = OfTrials(step.state.folder, step.host)
    done, by_name, has_changed = kept.done.get() or {}, kept.fetched.get() or {}, False
    marks = {name: each.mark and f"{each.mark} {extent_of(name)}" for name, each in found.items()}
    due = {name: extent_of(name) for name, mark in marks.items() if not mark or mark != done.get(name)}
    for extents in _trials.in_batches(due):
        for name, fetched in _batch(step, sweep, found, extents).items():
            by_name[name], done[name] = fetched.after(by_name.get(name, Fetched())), marks[name]
            has_changed |= bool(fetched.files)
        kept.done.write(done)
        kept.fetched.write(by_name)
    return has_changed


def _batch(
    step: HostStep, sweep: RunRecord, found: dict[str, OnHost], extents: dict[str, Extent]
) -> dict[str, Fetched]:
    runs, passes = step.request.runs, {}
    if sweep:  # or another host's pass would take the folder, with files in it, for an earlier run's
        with folders.opened(runs, step.job.name, sweep["id"], sweep, True) as results:
            step.state.results_name.write(results.folder.name)
    with _calls.to(step.link) as calls, step.results.incoming_folder(step.host, "trials") as arrived:
        for name, answer in calls("trials.look", purposes=extents).items():
            if not (survey := Survey.parse(step.host, answer)).histories:
                continue
            if found[name].has_record:
                _Trial(step.state.folder, name).record.write(survey.histories[0].record)
            if _Trial(step.state.folder, name, survey.place).fetcher.once(lambda: step.host) == step.host:
                passes[name] = _TrialPass(step, extents[name], name, found[name], arrived), survey
        stamps = {
            f"{name}/{path}": stamp
            for name, (each, survey) in passes.items()
            for path, stamp in each.foreseen(survey).items()
        }
        with events.bar(f"trials from {step.host}") as update:
            received = _files.pull(
                step.link, "runs", stamps, runs, arrived, lambda share: update(share, 1, "")
            )
        launches = calls("trials.launches", names=[*passes]) if stamps else {}
        for name, (each, survey) in passes.items():
            if launches.get(name, survey.histories[0].launch) != survey.histories[0].launch:
                raise UserError(f"{step.host}: {name} was started anew during the fetch. Fetch again.")
            each.take(survey)
            each.fetched.received, received = each.fetched.received + received, 0
        if receipts := {name: each.receipt for name, (each, _) in passes.items() if each.receipt}:
            calls("trials.acknowledge", receipts=receipts)
        shutil.rmtree(arrived, ignore_errors=True)
    return {name: each.fetched for name, (each, _) in passes.items()}


class _TrialPass(Pass):
    def __init__(self, step: HostStep, extent: Extent, name: str, found: OnHost, arrived: Path) -> None:
        """`arrived` has what the batch has brought, laid out as the host's runs/."""
        present = _Trial(step.state.folder, name).record.get() or {}
        super().__init__(step, extent, present, step.host if found.has_record else "", name)
        self._arrived = arrived
        self.receipt: Document = {}

    def _pull(self, folder: str, stamps: Stamps, target: Path, waiting: Path) -> None:
        """What was not foreseen comes by itself."""
        came = {name: self._arrived / folder.removeprefix("runs/") / name for name in stamps}
        came = {name: path for name, path in came.items() if path.is_file()}
        super()._pull(folder, {name: stamps[name] for name in stamps if name not in came}, target, waiting)
        for name, path in came.items():
            (waiting / name).parent.mkdir(parents=True, exist_ok=True)
            with suppress(FileNotFoundError):  # another command has moved the sweep's folder aside
                shutil.move(path, waiting / name)

    def _refuse_another_launch(self) -> None:
        pass  # the batch has asked

    def _acknowledge(self, **arguments: object) -> None:
        self.receipt = arguments

    def _note_present(self, folder: Path) -> None:
        pass  # the command's own folder is the sweep's
