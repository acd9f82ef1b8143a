"""Bring home the chief's model folder, every task's log and run.json; with --all, whatever tasks wrote."""

import textwrap
import time
from dataclasses import replace

from _tfherd_shared.records import RunRecord
from tfherd._base import events, wording
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._planning import redeploy
from tfherd._report import status
from tfherd._results.history import folders
from tfherd._steps import _notes, watch
from tfherd._steps._fetched import Extent, Fetched, LeftOut
from tfherd._transport.link import Unreachable

_LAST_LINES = 15
_MOST_NAMED = 10
_SECONDS_BETWEEN_FETCHES = 3


class _Collecting(Store):
    extent = Field[Extent]()
    source = Field[str]()
    fetched = Field[Fetched]()  # by host


def prepare(step: Step) -> bool:
    if step.options.events_only and step.options.all:
        raise UserError("--events-only fetches less, and --all more. Keep one.")
    wanted: Extent = "events" if step.options.events_only else "all" if step.options.all else "fetch"
    _Collecting(step.state.folder).extent.write(wanted)
    if step.check_mode:
        events.say("Collect", f"Would bring what is new to {shown(step.results.folder)}/")
    elif wanted == "events" or not any(found.has_results for found in step.all_facts().values()):
        watch.record(step)  # which refuses if there is none
    return False


def fetch(step: HostStep) -> bool:
    if step.check_mode or not step.reached(step.host) or not step.found.has_results:
        return False
    try:
        return _fetch_once(step, _wanted(step), step.found.results_stamp)
    except UserError as error:
        if step.host == _source(step):
            raise
        events.warn(f"The logs and files on {step.host} were not collected. {error}")
        return False


def follow(step: HostStep) -> None:
    """Until the run ends; for TensorBoard, through later resumes too."""
    if step.check_mode:
        return
    for_good = step.needs.follows_resumes
    events.emit(events.Event("fetched"))
    with events.bar("Following") as update:
        while (now := watch.record(step))["state"] == "running" or for_good:
            watch.show_progress(now, update)
            time.sleep(_SECONDS_BETWEEN_FETCHES)
            watch.look_patiently(step, for_good)
            found = step.found.run.record
            if found.get("id") != now["id"] and found.get("launch") != now["launch"]:
                raise UserError(f"{step.job.name} was started afresh. Run this again to follow the new run.")
            if "running" in (now["state"], watch.record(step)["state"]) or now != watch.record(step):
                try:
                    _fetch_once(step, "events" if _wanted(step) == "events" else "fetch")
                except Unreachable:
                    continue  # the next look waits for the host


def conclude(step: Step) -> bool:
    if step.check_mode:
        return False
    by_host = {host: _fetched(step, host) for host in step.cluster.hosts}
    record = by_host[_source(step)].record or _record(step)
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
    deploying = is_ours and record["state"] != "running"
    if deploying and record["state"] != "succeeded":
        events.say("Results", f"{folder}/: what there is so far")
        if not step.options.allow_failure:
            raise UserError(_failure(step, record))
        events.warn(_failure(step, record))
        return changed
    for failure in status.overlooked_failures(record):
        events.warn(failure)
    events.say("Done" if deploying else "Run", status.headline(record))
    if _wanted(step) == "events":
        events.say("Results", f"{folder}/model/    TensorBoard events")
        return changed
    events.say("Results", f"{folder}/model/    checkpoints and TensorBoard events")
    events.say("", f"{folder}/logs/     each task's output")
    if (step.results.folder / "hosts").is_dir():
        events.say("", f"{folder}/hosts/    what tasks wrote elsewhere")
    events.say("", f"{folder}/run.json  metrics, and how to repeat the run")
    return changed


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
            cure = "Look at it there." if is_hopeless else "fetch --all brings what there is."
            events.warn(f"{host}: left out, as {reason.value}: {named}. {cure}")
    elsewhere = [f"{name} on {host}" for host, fetched in by_host.items() for name in fetched.elsewhere]
    in_work = [name for fetched in by_host.values() for name in fetched.elsewhere if name.startswith("work/")]
    has_ended = bool(record) and record["state"] != "running"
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
    record, source = _record(step), _source(step)
    if wanted == "events" and step.host != source:
        return False
    tasks = [task["name"] for task in record.get("tasks", []) if task["host"] == step.host]
    names = [f"logs/{name}.log{older}" for name in tasks for older in ("", ".1")]
    names += ["model", "logs/keeper.log"] if step.host == source else []
    stamp = (
        f"{record['launch']} {stamp}" if stamp and tasks and wanted == "fetch" and record["ended_at"] else ""
    )
    if step.results.mirrors(step.host, stamp, names):
        return False
    from tfherd._steps._fetching import Pass  # here, so that a fetch with nothing new ends sooner

    fetched = Pass(step, wanted, record, source).run()
    if not (fetched.unfinished or fetched.left_out or fetched.elsewhere):
        step.results.note_mirroring(step.host, stamp, names)
    before = _fetched(step, step.host)
    _Collecting(step.state.folder, step.host).fetched.write(
        replace(
            fetched,
            files=before.files | fetched.files,
            received=before.received + fetched.received,
            changed_record=before.changed_record or fetched.changed_record,
        ),
    )
    return bool(fetched.files)


def _source(step: Step) -> str:
    """The host whose model is the run's."""
    return _Collecting(step.state.folder).source.once(
        lambda: step.host_with_the_record() or step.cluster.chief
    )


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
    if task := fault["task"]:
        last_words = step.results.last_words(task, _LAST_LINES) or "(it printed nothing)"
        lines += [f"The last lines of {shown(step.results.log(task))}:", textwrap.indent(last_words, "  | ")]
    return "\n".join(lines)
