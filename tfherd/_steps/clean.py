"""Remove a run from the hosts, and if asked the runtimes that no run uses."""

import platform
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from _tfherd_shared.records import RunRecord, is_live
from _tfherd_shared.spares import Spare
from tfherd._base import events, wording
from tfherd._base.errors import UserError, raise_all
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._planning import redeploy, whereabouts
from tfherd._report import status
from tfherd._results.history import spares
from tfherd._results.history.holdings import Holdings
from tfherd._results.history.spares import Original
from tfherd._results.history.survey import Survey
from tfherd._steps import _fetching, _fetching_spares, _notes, _trials, lock, stop
from tfherd._transport import calls as _calls
from tfherd._transport.link import script

_FORCE = "--force deletes it all the same."


@dataclass
class _Finding:
    place: str  # the same for hosts that share a home
    held: list[str] = field(default_factory=list)  # the keys of the results that some laptop holds
    objections: list[str] = field(default_factory=list)
    relied_on: list[str] = field(default_factory=list)  # other laptops' folders
    originals: list[Original] = field(default_factory=list)
    keys: set[str | None] = field(default_factory=set)  # of all its results, held or not
    spares: list[tuple[Spare, set[str]]] = field(default_factory=list)  # with what this laptop lacks
    fetched_to: list[Path] = field(default_factory=list)  # other folders of runs on this machine


class _Cleaning(Store):
    force = Field[bool]()
    finding = Field[_Finding]()  # by host
    trials = Field[dict[str, _Finding]]()  # by host, and in it by name
    kept = Field[set[str]]()  # trials that no laptop holds whole
    changed = Field[set[str]]()  # by host: trials that were kept at the last moment
    out_of_reach = Field[list[str]]()  # hosts that have trials


def look(step: HostStep) -> None:
    finding = _Finding(step.host)
    if step.reached(step.host) and not step.check_mode and not step.is_chief:
        lock.refuse_beside_a_deploy(step)
    if step.reached(step.host) and step.options.force and "trial" in step.found.run.record:
        stop.ask_keeper(step)  # its supervisord is its sweep's, and must go on
    if (
        step.reached(step.host)
        and (step.found.has_results or step.found.spares)
        and not (step.options.force or _is_running(step, step.host))
    ):
        try:
            with _calls.to(step.link) as calls:
                finding = _judged(step, step.job.name, _fetching.survey_of(step, calls, "clean"))
        except _calls.NoTools as error:
            finding.objections = [f"{error} Until then its results cannot be checked; {_FORCE}"]
    _Cleaning(step.state.folder, step.host).finding.write(finding)
    is_running = any(_is_running(step, host) for host in step.all_facts())
    if _trials.may_be_on(step, _record(step)) and not (step.options.force or is_running):
        _Cleaning(step.state.folder, step.host).trials.write(dict(_look_at_trials(step)))


def _look_at_trials(step: HostStep) -> Iterator[tuple[str, _Finding]]:
    for purposes in _trials.in_batches(dict.fromkeys(_trials.index(step, _record(step)), "clean")):
        with _calls.to(step.link) as calls:
            answers = calls("trials.look", purposes=purposes)
        yield from ((name, _judged(step, name, Survey.parse(step.host, answers[name]))) for name in answers)


def check(step: Step) -> None:
    stop.check(step)
    if not step.options.force:
        hosts = [host for host in dict.fromkeys([step.cluster.chief, *step.play_hosts]) if step.reached(host)]
        raise_all(problem for host in hosts if (problem := _is_under_way(step, host)))
        if doubt := redeploy.out_of_sight(step.job.name, step.all_facts()):
            raise UserError(f"{doubt} {_FORCE}")
        by_place = {_finding(step, host).place: host for host in reversed(hosts)}
        raise_all(
            problem for host in reversed(by_place.values()) for problem in _finding(step, host).objections
        )
        raise_all(_only_copies({host: _finding(step, host) for host in by_place.values()}))
        _choose_trials_to_keep(step)
    _Cleaning(step.state.folder).force.write(step.options.force)


def _choose_trials_to_keep(step: Step) -> None:
    """A trial is kept on all its hosts, or on none."""
    cleaning, record = _Cleaning(step.state.folder), whereabouts.latest(step.all_facts())
    trials: dict[str, dict[str, _Finding]] = defaultdict(dict)
    for host in step.play_hosts:
        for name, found in _trials_on(step, host).items():
            trials[name][host] = found
    cleaning.kept.write(
        {
            name
            for name, by_host in trials.items()
            if any(found.objections for found in by_host.values()) or any(_only_copies(by_host))
        }
    )
    hosts = {trial["host"] for trial in record["sweep"]["trials"]} if "sweep" in record else set()
    cleaning.out_of_reach.write(
        [host for host in step.cluster.hosts if host in hosts and not step.reached(host)]
    )


def remove(step: HostStep) -> bool:
    if not step.reached(step.host):
        step.report("Clean", "not reached, so left as it is")
        return False
    stop.sweep(step)
    trials = _remove_trials(step)
    # The sweep's folder has its trials' code and data, and the record by which its name finds them.
    stays = bool(_kept(step, [step.host]) or _Cleaning(step.state.folder).out_of_reach.get())
    said = "" if stays else _remove_the_run(step)
    if step.options.runtimes:
        said += step.link.run(
            script("clean.sh"),
            pretend="yes" * step.check_mode,
            runtimes="yes",
            keeps_run="yes",
            stays="yes" * stays,
        )
    removed = [line.split() for line in said.splitlines()]
    layers = [
        name.removeprefix("layers/").rpartition("-")[0] for _, name in removed if name.startswith("layers/")
    ]
    what = [f"the run {step.job.name}"] if len(removed) > len(layers) else []
    what += [wording.counted(len(trials), "trial")] if trials else []
    what += [f"the unused {'layer' if len(layers) == 1 else 'layers'} {', '.join(layers)}"] if layers else []
    size = wording.size(1024 * sum(int(kibibytes) for kibibytes, _ in [*removed, *trials]))
    nothing = "nothing to remove yet" if stays else "nothing to remove"
    verb = "would remove" if step.check_mode else "removed"
    step.report("Clean", f"{verb} {' and '.join(what)} ({size})" if what else nothing)
    return bool(what)


def conclude(step: Step) -> None:
    lock.release_and_wait(step)
    if not step.reached(step.cluster.chief):
        raise UserError(
            f"{step.cluster.chief}: it was not reached, so the run's files stay on it. "
            "Run clean when it is back."
        )
    name, kept = step.job.name, _kept(step, step.play_hosts)
    if kept:
        events.warn(
            f"{name} stays on the hosts with {wording.counted(len(kept), 'trial')} whose weights or other "
            f"results no laptop holds: {_notes.named(kept)}. Run fetch --all, and then clean again; "
            "--force deletes them all the same."
        )
    if hosts := _Cleaning(step.state.folder).out_of_reach.get():
        events.warn(
            f"{name} stays on the hosts, since it had trials on {', '.join(hosts)}, which was not reached. "
            f"Run clean again when that host is back; {_FORCE}"
        )
    findings = [
        found
        for host in step.play_hosts
        for each, found in [(name, _finding(step, host)), *_trials_on(step, host).items()]
        if each not in kept
    ]
    for place in dict.fromkeys(place for found in findings for place in found.relied_on):
        events.say("", f"Some of the results were fetched only to {wording.printable(place)}")
    if step.results.folder.exists() and not step.check_mode:
        events.say("", f"The results on this machine, in runs/{step.job.name}/, are kept")


def _remove_trials(step: HostStep) -> list[list[str]]:
    """Returns each one's kibibytes and folder."""
    cleaning = _Cleaning(step.state.folder)
    kept, judged = cleaning.kept.get() or (), _trials_on(step, step.host)
    held: dict[str, list[str] | None] = {name: judged[name].held for name in judged if name not in kept}
    if cleaning.force.read() and _trials.may_be_on(step, _record(step)):
        held = dict.fromkeys(_trials.index(step, _record(step)))  # only now can no more of them begin
    how, body = {"pretend": "yes" * step.check_mode, "runtimes": ""}, script("clean.sh")
    if not held:
        return []
    if step.check_mode:
        each = f"for name in $names; do (run=$home/runs/$name\n{body}\n); done"
        return [line.split() for line in step.link.run(each, names=" ".join(held), **how).splitlines()]
    with _calls.to(step.link) as calls:
        removal = step.link.whole_script(f"run=$1\n{body}", how)
        trash = step.layout.path(f"incoming/{step.host}")
        said = calls("trials.remove", held=held, removal=removal, trash=trash)
    _Cleaning(step.state.folder, step.host).changed.write(held.keys() - said.keys())
    return [
        line.split()
        for text in said.values()
        for line in step.link.answer(0, text.encode(), b"").splitlines()
    ]


def _kept(step: Step, hosts: list[str]) -> set[str]:
    changed = (_Cleaning(step.state.folder, host).changed.get() or set() for host in hosts)
    return (_Cleaning(step.state.folder).kept.get() or set()).union(*changed)


def _trials_on(step: Step, host: str) -> dict[str, _Finding]:
    return _Cleaning(step.state.folder, host).trials.get() or {}


def _record(step: Step) -> RunRecord:
    """The laptop's still lists the trials of a sweep whose own folder has gone."""
    return whereabouts.latest(step.all_facts()) or step.results.record()


def _remove_the_run(step: HostStep) -> str:
    """The host looks once more, under the run's lock."""
    how, force = (
        {"pretend": "yes" * step.check_mode, "runtimes": ""},
        _Cleaning(step.state.folder).force.read(),
    )
    if step.found.has_run and not step.check_mode:
        held = None if force else _finding(step, step.host).held
        try:
            with _calls.to(step.link) as calls:
                removal = step.link.whole_script(script("clean.sh"), how)
                trash = step.layout.path(step.layout.incoming(""))
                said = calls("survey.remove", held=held, removal=removal, trash=trash)
            return step.link.answer(0, said.encode(), b"")
        except _calls.NoTools:
            if not force and step.link.run('[ ! -e "$run/id" ] && [ ! -e "$run/work" ] || echo there'):
                raise
    elif not step.check_mode:
        how["keeps_run"] = "yes"  # one that has appeared since belongs to a deploy
    return step.link.run(script("clean.sh"), **how)


def _finding(step: Step, host: str) -> _Finding:
    return _Cleaning(step.state.folder, host).finding.get() or _Finding(host)


def _is_running(step: Step, host: str) -> bool:
    return is_live(redeploy.standing(step.facts(host).run))


def _is_under_way(step: Step, host: str) -> str | None:
    name, found = step.job.name, step.facts(host)
    if _is_running(step, host):
        return f"{host}: {name} is {found.run.record['state']}. Run stop and fetch first; {_FORCE}"
    if {*found.run.launches} - {each.run.record.get("launch") for each in step.all_facts().values()}:
        return f"{host}: {name} is running there, and its chief was not reached. Run stop first; {_FORCE}"
    return None


def _judged(step: HostStep, name: str, survey: Survey) -> _Finding:
    """Files on this machine are looked at. Another machine is taken at its word."""
    here, receipts = step.request.runs.resolve(), survey.receipts.values()
    local = [each for each in receipts if each.machine == platform.node() or each.runs == str(here)]
    lacking = [file for each in survey.histories for file in each.files.values() if file.key]
    held = {str(file.key) for file in lacking if file.is_shipped}
    for runs in dict.fromkeys([here, *(Path(each.runs) for each in local)]):
        holdings = Holdings(runs, name)
        held |= {str(file.key) for file in lacking if file.key not in held and holdings.has(file)}
        holdings.remember()
    relied_on = []
    for receipt in (each for each in receipts if each not in local):
        if more := {str(file.key) for file in lacking}.intersection(receipt.holds) - held:
            held |= more
            relied_on.append(f"{receipt.runs}/ on {receipt.machine}")
    return _Finding(
        survey.place,
        [*sorted(held), *(spare["folder"] for spare in survey.spares)],
        list(_objections(step, survey, held)),
        relied_on,
        [
            Original(each.record, {path: file.mtime_ns for path, file in each.files.items()})
            for each in survey.histories
            if each.has_the_model
        ],
        {file.key for file in lacking},
        [(spare, _fetching_spares.lacking_on_the_laptop(here, name, spare)) for spare in survey.spares],
        [Path(each.runs) for each in local if each.runs != str(here)],
    )


def _only_copies(findings: dict[str, _Finding]) -> Iterator[str]:
    """A spare goes with its original, or with a later save, since those go only if a laptop holds them."""
    originals = [original for found in findings.values() for original in found.originals]
    keys = set[str | None]().union(*(found.keys for found in findings.values()))
    fetched_to = {runs for found in findings.values() for runs in found.fetched_to}
    for host, found in findings.items():
        for spare, lacking in found.spares:
            left = lacking & spares.not_superseded(spare, originals)
            for runs in fetched_to if left else ():
                left &= _fetching_spares.lacking_on_the_laptop(runs, spare["record"]["name"], spare)
            if only := [name for name in left if spare["files"][name]["key"] not in keys]:
                yield (
                    f"{host}: {status.spare_in_words(spare)} has the only copy of {_notes.named(only)}. "
                    f"Run fetch --all first; {_FORCE}"
                )


def _objections(step: HostStep, survey: Survey, held: set[str]) -> Iterator[str]:
    name, others = step.job.name, list[str]()
    for history in survey.histories:
        lacking = [each for each, file in history.files.items() if file.key and file.key not in held]
        if closed := [history.path(each) for each, file in history.files.items() if not file.key]:
            yield (
                f"{step.host}: {_notes.named(closed)} in {step.layout.run} cannot be read. "
                f"Make that readable on the host, and run fetch --all; {_FORCE}"
            )
        if not history.was_collected and any(each.startswith("logs/") for each in lacking):
            which = f"an earlier run of {name}" if history.folder else name
            yield f"{step.host}: the results of {which} were never collected. Run fetch first; {_FORCE}"
            usual = ("logs/", "model/") if history.record else ("logs/",)
            lacking = [each for each in lacking if not each.startswith(usual)]
        others += map(history.path, lacking)
    if others:
        yield (
            f"{step.host}: no laptop holds {_notes.named(others)}, in {step.layout.run}, so cleaning would "
            f"lose data. Run fetch --all first; {_FORCE}"
        )
