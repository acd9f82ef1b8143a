"""Bring home the chief's model folder, every task's log and run.json; with --all, whatever tasks wrote."""

import textwrap
import time
from collections.abc import Callable
from contextlib import suppress

from _tfherd_shared.records import CHIEF, RunRecord, is_live
from _tfherd_shared.spares import is_weights
from tfherd._base import events, wording
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._planning import redeploy, whereabouts
from tfherd._report import status
from tfherd._report import trials as report
from tfherd._results import best_trial
from tfherd._results.folder import Results
from tfherd._results.history import folders, placing
from tfherd._steps import _notes, _trials, spares, watch
from tfherd._steps._fetched import Extent, Fetched, LeftOut, OfTrials
from tfherd._transport.link import Unreachable

_LAST_LINES = 15
_MOST_NAMED = 10
_SECONDS_BETWEEN_FETCHES = 3


class _Collecting(Store):
    extent = Field[Extent]()
    source = Field[str]()
    fetched = Field[Fetched]()  # by host
    has_followed = Field[bool]()


def prepare(step: Step) -> dict[str, object]:
    if step.options.events_only and step.options.all:
        raise UserError("--events-only and --all contradict each other. Keep one.")
    wanted: Extent = "events" if step.options.events_only else "all" if step.options.all else "fetch"
    _Collecting(step.state.folder).extent.write(wanted)
    if step.check_mode:
        events.say("Collect", f"Would bring what is new to {shown(step.results.folder)}/")
    elif wanted == "events" or not any(found.has_results for found in step.all_facts().values()):
        watch.record(step)  # which refuses if there is none
    return {"changed": False, "on_all_hosts": _is_followed_on_all_hosts(step)}


def fetch(step: HostStep) -> bool:
    if step.check_mode or not step.reached(step.host):
        return False
    return _needed_only_of_the_source(
        step, lambda: _fetch_once(step, _wanted(step), step.found.results_stamp)
    )


def fetch_rest_of_trials(step: HostStep) -> bool:
    """What only spares have, and what trials' tasks wrote on other hosts than the chief's."""
    if step.check_mode or not step.reached(step.host):
        return False
    return _fetch_spares(step) | _fetch_rest_of_trials(step)


def _fetch_spares(step: HostStep) -> bool:
    def work() -> bool:
        fetched, more = _fetched(step, step.host), spares.fetch(step, _wanted(step), _record(step))
        fetched.add(more)
        _Collecting(step.state.folder, step.host).fetched.write(fetched)
        return bool(more.files)

    if not step.found.spares:
        return False
    return work() if spares.standing_in(step) else _needed_only_of_the_source(step, work)


def _fetch_rest_of_trials(step: HostStep) -> bool:
    if not OfTrials(step.state.folder, step.host).others.get() or _wanted(step) == "events":
        return False
    from tfherd._steps._fetching_trials import of_others  # here, so that other fetches end sooner

    record = _record(step)
    return _needed_only_of_the_source(
        step, lambda: of_others(step, record, _of_trials(record, _wanted(step)))
    )


def _needed_only_of_the_source(step: HostStep, work: Callable[[], bool]) -> bool:
    try:
        return work()
    except UserError as error:
        if step.host == _source(step):
            raise
        events.warn(f"The logs and files on {step.host} were not collected. {error}")
        return False


def follow(step: HostStep) -> None:
    """Until the run ends; for TensorBoard, through later resumes too."""
    if step.check_mode or not step.reached(step.host) or spares.standing_in(step):
        return
    leader = step.cluster.keeper if step.reached(step.cluster.keeper) else step.cluster.chief
    if step.host != leader and _is_followed_on_all_hosts(step):
        _follow_along(step)
        return
    try:
        _follow_the_record(step)
    finally:
        _Collecting(step.state.folder).has_followed.write(True)


def _is_followed_on_all_hosts(step: Step) -> bool:
    """A run that its keeper places may land on any of them."""
    record = _record(step)
    return "keeper" in record and "trial" not in record


def _follow_along(step: HostStep) -> None:
    """The last fetch tells of a host that is still in trouble then."""
    has_followed = _Collecting(step.state.folder).has_followed
    while (before := step.found.run).launches or step.needs.follows_resumes:
        is_last = has_followed.exists
        time.sleep(0 if is_last else _SECONDS_BETWEEN_FETCHES)
        with suppress(UserError):
            if (watch.look(step) != before or before.launches) and not is_last:
                _fetch_once(step, _while_following(step))
        if is_last:
            return


def _while_following(step: Step) -> Extent:
    """A sweep's best trial is known only at the end."""
    return "events" if _wanted(step) == "events" else "curves" if "sweep" in _record(step) else "fetch"


def _follow_the_record(step: HostStep) -> None:
    def record() -> RunRecord:
        return redeploy.standing(step.found.run) or watch.record(step)

    for_good = step.needs.follows_resumes
    events.emit(events.Event("fetched"))
    with events.bar("Following") as update:
        while is_live(now := record()) or for_good:
            watch.show_progress(now, update)
            time.sleep(_SECONDS_BETWEEN_FETCHES)
            watch.look_patiently(step, for_good)
            found = step.found.run.record
            if found.get("id") != now["id"] and found.get("launch") != now["launch"]:
                raise UserError(f"{step.job.name} was started afresh. Run this again to follow the new run.")
            if is_live(now) or now != record():
                try:
                    _fetch_once(step, _while_following(step))
                except Unreachable:
                    continue  # the next look waits for the host


def conclude(step: Step) -> bool:
    if step.check_mode:
        return False
    by_host = {host: _fetched(step, host) for host in step.cluster.hosts}
    record = by_host[_source(step)].record or _record(step)
    unfetched = _add_the_trials(step, record, by_host)
    changed = any(fetched.changed_record for fetched in by_host.values())
    if record and not by_host[_source(step)].record:
        with folders.opened(step.request.runs, step.job.name, record["id"], record, True) as results:
            step.state.results_name.write(results.folder.name)
            changed |= folders.write_record(results, record)
    _tell_what_came(by_host)
    _tell_what_did_not(step, record, by_host)
    if not record:
        events.warn(
            f"{step.job.name} has no record on these hosts: it has not started, or its chief is elsewhere."
        )
        return changed
    folder = shown(step.results.folder)
    if step.results.folder.name != step.job.name:
        events.warn(
            f"{_source(step)} has an earlier state of the run than runs/{step.job.name}/, "
            "which is left as it is."
        )
    step.state.collected.write(record)
    is_ours = step.state.decision.exists or step.earlier_roles.launch.get() == record["launch"]
    if (held := spares.standing_in(step)) and any(each.left_out for each in by_host.values()):
        raise UserError(f"{held.host}: the spare copy of the run did not arrive whole. Fetch again.")
    deploying = is_ours and not is_live(record)
    if deploying and record["state"] != "succeeded":
        places = f"{folder}/ and {_trial_folders(step)}" if "sweep" in record else f"{folder}/"
        events.say("Results", f"{places}: what there is so far")
        if not step.options.allow_failure:
            raise UserError(_failure(step, record))
        events.warn(_failure(step, record))
        return changed
    for failure in status.overlooked_failures(record):
        events.warn(failure)
    events.say("Done" if deploying else "Run", status.headline(record))
    if "sweep" in record:
        _tell_of_the_sweep(step, record, unfetched)
        return changed
    if _wanted(step) == "events":
        events.say("Results", f"{folder}/model/    TensorBoard events")
        return changed
    events.say("Results", f"{folder}/model/    checkpoints and TensorBoard events")
    events.say("", f"{folder}/logs/     each task's output")
    if (step.results.folder / "hosts").is_dir():
        events.say("", f"{folder}/hosts/    what tasks wrote elsewhere")
    events.say("", f"{folder}/run.json  metrics, and how to repeat the run")
    return changed


def _add_the_trials(step: Step, record: RunRecord, by_host: dict[str, Fetched]) -> set[str]:
    """Returns those of which more than what came is on the hosts."""
    extent_of, unfetched = _of_trials(record, _wanted(step)), set()
    for host, fetched in by_host.items():
        for name, trial in (OfTrials(step.state.folder, host).fetched.get() or {}).items():
            is_whole = extent_of(name) != "curves"
            fetched.add_trial(name, trial, is_whole)
            unfetched |= {name} if trial.elsewhere and not is_whole else set()
    return unfetched


def _tell_of_the_sweep(step: Step, record: RunRecord, unfetched: set[str]) -> None:
    sweep, runs, lines = record["sweep"], step.request.runs, []
    if best := next((trial for trial in sweep["trials"] if trial["name"] == sweep["best"]), None):
        events.say("Best", report.described(sweep, best))
        model = runs / best["name"] / "model"
        best_trial.drop_links_to_others(step.results.folder, best["name"])
        is_reached = bool(best["host"] and step.reached(best["host"]))
        if not is_reached and any(is_weights(path.name) for path in model.rglob("*")):
            events.warn(
                f"{best['host']} was not reached, so the best trial is from its spare copy on another host "
                "or an earlier fetch."
            )
            is_reached = True
        if _wanted(step) != "events" and is_reached and model.is_dir() and best["name"] not in unfetched:
            lines.append((f"{shown(model)}/", "the best trial's weights"))
        elif _wanted(step) != "events":
            cure = "Has it been cleaned there?" if is_reached else "Fetch again when that host is back."
            events.warn(f"The best trial did not come from {best['host']}. {cure}")
    what = "curves" if _wanted(step) == "events" else "curves, logs"
    lines.append((_trial_folders(step), f"each trial's {what} and run.json"))
    lines.append((f"{shown(step.results.folder)}/run.json", "all trials' settings and scores"))
    for number, (place, what) in enumerate(lines):
        events.say("" if number else "Results", f"{place:{max(len(each) for each, _ in lines)}}  {what}")
    if unfetched:
        events.say(
            "",
            f"The weights of {wording.counted(len(unfetched), 'other trial')} stay on the hosts. "
            "fetch --all brings them, and fetch with a trial's name brings one.",
        )
    events.say("Next", f"tfherd compare {record['name']}")


def _trial_folders(step: Step) -> str:
    return f"{shown(step.request.runs / step.job.name)}-trial-*/"


def _tell_what_came(by_host: dict[str, Fetched]) -> None:
    count, received = sum(len(h.files) for h in by_host.values()), sum(h.received for h in by_host.values())
    if count:
        events.say("Collect", f"{wording.counted(count, 'file')}; received {wording.size(received)}")
    elif not any(fetched.unfinished for fetched in by_host.values()):
        events.say("Collect", "up to date: nothing new")


def _tell_what_did_not(step: Step, record: RunRecord, by_host: dict[str, Fetched]) -> None:
    if unfinished := {name for fetched in by_host.values() for name in fetched.unfinished}:
        named = _notes.named(unfinished, _MOST_NAMED)
        events.say("Collect", f"Left for a later fetch, as still being written: {named}")
    for host, fetched in by_host.items():
        for reason in (each for each in LeftOut if each in fetched.left_out.values()):
            named = _notes.named(
                [name for name, why in fetched.left_out.items() if why == reason], _MOST_NAMED
            )
            is_hopeless = _wanted(step) == "all" or reason is LeftOut.UNREADABLE
            cure = "Check it on the host." if is_hopeless else "fetch --all brings it as it is."
            events.warn(f"{host}: left out, as {reason.value}: {named}. {cure}")
    elsewhere = [f"{name} on {host}" for host, fetched in by_host.items() for name in fetched.elsewhere]
    in_work = [name for fetched in by_host.values() for name in fetched.elsewhere if name.startswith("work/")]
    has_ended = bool(record) and not is_live(record)
    if in_work and has_ended and record["job"]["command"] and not any(step.results.folder.glob("model/*")):
        first = wording.printable(min(in_work).removeprefix("work/"))
        events.warn(
            f"The script wrote nothing to its model_dir, but {first} in its working folder. fetch --all "
            f"brings {'it' if len(elsewhere) == 1 else f'all {len(elsewhere):,} such files'}. "
            "Give the script {{ model_dir }}, or name its folder as writes_to."
        )
    elif elsewhere:
        files = wording.counted(len(elsewhere), "more file")
        events.say("Collect", f"fetch --all brings {files} that tasks wrote: {_notes.named(elsewhere)}")


def _fetch_once(step: HostStep, wanted: Extent, stamp: str = "") -> bool:
    """The host's `stamp` must be from before this call, so that what changes meanwhile is not missed."""
    record = _record(step)
    has_changed = step.found.has_results and _fetch_the_run(
        step, "fetch" if wanted == "curves" else wanted, stamp
    )
    if _trials.may_be_on(step, record):
        from tfherd._steps._fetching_trials import of_chiefs  # here, so that other fetches end sooner

        has_changed |= of_chiefs(step, record, _of_trials(record, wanted))
    return has_changed


def _of_trials(record: RunRecord, wanted: Extent) -> Callable[[str], Extent]:
    """How much is wanted of each, by its name."""
    best = record["sweep"]["best"] if "sweep" in record else None
    return lambda name: "curves" if wanted == "fetch" and name != best else wanted


def _fetch_the_run(step: HostStep, wanted: Extent, stamp: str) -> bool:
    record, source = _record(step), _source(step)
    if wanted == "events" and step.host != source:
        return False
    source = "" if step.facts(source).run.is_copy else source
    has_tasks = any(task["host"] == step.host for task in record.get("tasks", []))
    names = sorted(placing.logs_on([step.host], record)) if has_tasks else []
    names += ["model"] if step.host == source else []
    stamp = (
        f"{record['launch']} {stamp}"
        if stamp and has_tasks and wanted == "fetch" and record["ended_at"]
        else ""
    )
    if step.results.mirrors(step.host, stamp, names):
        return False
    from tfherd._steps._fetching import Pass  # here, so that a fetch with nothing new ends sooner

    fetched = Pass(step, wanted, record, source, step.job.name).run()
    if not (fetched.unfinished or fetched.left_out or fetched.elsewhere):
        step.results.note_mirroring(step.host, stamp, names)
    _Collecting(step.state.folder, step.host).fetched.write(fetched.after(_fetched(step, step.host)))
    return bool(fetched.files)


def _source(step: Step) -> str:
    """The host whose model is the run's. Until a run is placed, its keeper's stands in."""
    first = _Collecting(step.state.folder).source.once(
        lambda: step.host_with_the_record() or step.cluster.chief
    )
    if "keeper" not in step.facts(first).run.record:
        return first
    landed = whereabouts.located(step.cluster, step.all_facts(), True).chief
    return landed if step.reached(landed) else first


def _record(step: Step) -> RunRecord:
    return redeploy.standing(step.facts(_source(step)).run)


def _fetched(step: Step, host: str) -> Fetched:
    return _Collecting(step.state.folder, host).fetched.get() or Fetched()


def _wanted(step: Step) -> Extent:
    return _Collecting(step.state.folder).extent.read()


def _failure(step: Step, record: RunRecord) -> str:
    fault, lines = record["fault"], [f"{status.headline(record)}."]
    if not fault:
        return f"{lines[0]} Deploy again to resume."
    lines.append(f"{fault['cause']}.")
    trials = record["sweep"]["trials"] if "sweep" in record else []
    failed = [trial["name"] for trial in trials if trial["state"] == "failed"]
    if failed and not any(trial["state"] in ("succeeded", "pruned") for trial in trials):
        results = Results(step.request.runs, failed[0])
        its_fault = results.record().get("fault")
        lines += _last_lines(results, (its_fault and its_fault["task"]) or CHIEF)
    elif fault["task"]:
        lines += _last_lines(step.results, fault["task"])
    return "\n".join(lines)


def _last_lines(results: Results, task: str) -> list[str]:
    last_words = results.last_words(task, _LAST_LINES) or "(it printed nothing)"
    return [f"The last lines of {shown(results.log(task))}:", textwrap.indent(last_words, "  | ")]
