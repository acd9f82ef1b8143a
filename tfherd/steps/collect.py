"""Bring home the chief's model folder, every task's log and run.json."""

import re
import textwrap
import time
from dataclasses import dataclass

from tfherd import describe, events, lineage, wording
from tfherd.arrivals import Arrivals
from tfherd.errors import UserError
from tfherd.facts import Document
from tfherd.paths import shown
from tfherd.redeploy import chief_of
from tfherd.results import Results, move_aside
from tfherd.steps import watch
from tfherd.steps.context import HostStep, Step
from tfherd.transport import folders, parcels
from tfherd.transport.link import Unreachable, script
from tfherd.transport.order import Order

# What TensorFlow writes before it renames.
_UNFINISHED = ["*.tempstate*", "checkpoint.tmp*", "*.meta.tmp*", "*_temp_" + "?" * 32]
_EVENT_FILES = "*tfevents*"
_LAST_LINES = 15
_SECONDS_BETWEEN_FETCHES = 3


@dataclass(frozen=True)
class _Haul:
    files: frozenset[str] = frozenset()
    received: int = 0
    unfinished: frozenset[str] = frozenset()  # held back, since the host is still writing them

    def __add__(self, other: "_Haul") -> "_Haul":
        unfinished = (self.unfinished - other.files) | other.unfinished
        return _Haul(self.files | other.files, self.received + other.received, unfinished)


def prepare(step: Step) -> bool:
    step.notebook.write("events-only", step.arguments["events_only"])
    if step.check_mode:
        events.say("Collect", f"Would bring what is new to {shown(step.results.folder)}/")
        return False
    record, collected = watch.record(step), step.results.record()
    if parted := lineage.has_parted(record, collected):
        other = chief_of(collected)
        aside = move_aside(step.results.folder, "from-" + re.sub(r"[^\w.-]", "_", other))
        events.warn(
            f"The results here came from {other}, and those on {chief_of(record)} may not build on them. "
            f"They are kept as {shown(aside)}/."
        )
    return step.claim_results(record["id"]) or parted


def fetch(step: HostStep) -> bool:
    if step.check_mode or not step.reached(step.host):
        return False
    try:
        changed = _fetch_once(step, "" if _events_only(step) else step.found.results_stamp)
    except UserError as error:
        if step.is_chief:
            raise
        events.warn(f"The logs on {step.host} were not collected. {error}")
        return False
    if step.is_chief and step.request.purpose == "fetch" and not _events_only(step):
        changed |= _fetch_earlier_runs(step)
    return changed


def follow(step: HostStep) -> None:
    """Until the run ends; for TensorBoard, through later resumes too."""
    if step.check_mode:
        return
    run_id, for_good = watch.record(step)["id"], step.request.purpose == "tensorboard"
    events.emit(events.Event("fetched"))
    with events.bar("Following") as update:
        while (now := watch.record(step))["state"] == "running" or for_good:
            step.results.write_record(now)
            watch.show_progress(now, update)
            time.sleep(_SECONDS_BETWEEN_FETCHES)
            watch.look_patiently(step, for_good)
            if watch.record(step)["id"] != run_id:
                raise UserError(f"{step.job.name} was started afresh. Run this again to follow the new run.")
            if "running" in (now["state"], watch.record(step)["state"]) or now != watch.record(step):
                try:
                    _fetch_once(step)
                except Unreachable:
                    continue  # the next look waits for the host


def conclude(step: Step) -> bool:
    if step.check_mode:
        return False
    record, folder = watch.record(step), shown(step.results.folder)
    changed = step.results.write_record(record)
    haul = sum((_haul(step, host) for host in step.cluster.hosts), _Haul())
    if haul.files:
        events.say(
            "Collect", f"{wording.counted(len(haul.files), 'file')}; received {wording.size(haul.received)}"
        )
    elif not haul.unfinished:
        events.say("Collect", "up to date: nothing new")
    if haul.unfinished:
        first, *more = sorted(haul.unfinished)
        named = wording.printable(first) + (f" and {len(more):,} more" if more else "")
        events.say("Collect", f"Left for a later fetch, as still being written: {named}")
    deploying = step.notebook.has("decision") and record["state"] != "running"
    if deploying and record["state"] != "succeeded":
        events.say("Results", f"{folder}/: what there is so far")
        raise UserError(_failure(step, record))
    if step.notebook.has("strays") and (strays := step.notebook.read("strays")):
        events.warn(
            f"The script wrote nothing to its model_dir, but {strays[0]} in its working folder, which is not "
            "collected. Give it {{ model_dir }}, or name that folder as writes_to and deploy again."
        )
    for failure in describe.overlooked_failures(record):
        events.warn(failure)
    events.say("Done" if deploying else "Run", describe.headline(record))
    if _events_only(step):
        events.say("Results", f"{folder}/model/    TensorBoard events")
        return changed
    events.say("Results", f"{folder}/model/    checkpoints and TensorBoard events")
    events.say("", f"{folder}/logs/     each task's output")
    events.say("", f"{folder}/run.json  metrics, and how to repeat the run")
    return changed


def _fetch_once(step: HostStep, stamp: str = "") -> bool:
    record = watch.record(step)
    tasks = [task["name"] for task in record["tasks"] if task["host"] == step.host]
    names = (
        [] if _events_only(step) else [f"logs/{name}.log{older}" for name in tasks for older in ("", ".1")]
    )
    if step.is_chief:
        names += ["model"] if _events_only(step) else ["model", "logs/keeper.log"]
    if not names:
        return False
    ended = record["state"] != "running"
    haul = _bring(step, f"runs/{step.job.name}", names, step.results, ended, stamp if ended else "")
    step.notebook.write(f"haul-{step.host}", _haul(step, step.host) + haul)
    is_old_news = not haul.files and "." not in step.found.never_collected and step.request.purpose == "fetch"
    if step.is_chief and ended and not _events_only(step) and not is_old_news:
        if record["job"]["command"] and not any((step.results.folder / "model").glob("*")):
            step.notebook.write("strays", step.link.run(script("strays.sh")).splitlines())
        # Unless another deploy has resumed the run in the meantime. A full disk must not fail the fetch.
        marking = '[ -e collected ] || ! grep -q "$launch" run.json || touch collected || true'
        step.link.run(f'cd "$run"; {marking}', launch=record["launch"])
    return bool(haul.files)


def _fetch_earlier_runs(step: HostStep) -> bool:
    """Those that --fresh moved aside before anyone had fetched them."""
    earlier = [folder for folder in step.found.never_collected if re.fullmatch(r"earlier/[\w+-]+", folder)]
    for folder in earlier:
        run_id = folder.removeprefix("earlier/")
        results = Results(step.request.runs, f"{step.job.name}.{run_id}")
        results.claim(run_id.rstrip("+"))
        _bring(step, f"runs/{step.job.name}/{folder}", ["model", "logs", "run.json"], results, ended=True)
        step.link.run(': >"$run/$folder/collected"', folder=folder)
        events.say("Collect", f"Brought the results of an earlier run to {shown(results.folder)}/")
    return bool(earlier)


def _bring(
    step: HostStep, source: str, names: list[str], results: Results, ended: bool, stamp: str = ""
) -> _Haul:
    """The host's `stamp` must be from before this call, so that what changes meanwhile is not missed."""
    kind, only = ("events", _EVENT_FILES) if _events_only(step) else ("all", "*")
    with results.waiting_room(step.host, kind) as waiting:
        if results.mirrors(step.host, stamp, names):
            return _Haul()
        with events.bar(f"results from {step.host}") as update:
            order = Order(source, names, _UNFINISHED, only, results.folder, waiting)
            received = folders.pull(step.link, order, lambda share: update(share, 1, ""))
            arrivals = Arrivals(waiting, results.folder)
            in_flux = parcels.in_flux(step.link, source, arrivals.unverifiable())
            settled = arrivals.settle(in_flux)
        if not waiting.exists():  # nothing is held back
            results.note_mirroring(step.host, stamp, names)
    for prefix in settled.broken if ended else ():
        events.warn(
            f"{step.host}: the checkpoint {prefix} is not whole there, so it is left out of the results. "
            f"What there is of it is in {shown(waiting)}/."
        )
    return _Haul(frozenset(settled.placed), received, frozenset(in_flux))


def _haul(step: Step, host: str) -> _Haul:
    return step.notebook.once(f"haul-{host}", _Haul)


def _events_only(step: Step) -> bool:
    return bool(step.notebook.read("events-only"))


def _failure(step: Step, record: Document) -> str:
    fault, lines = record["fault"], [f"{describe.headline(record)}."]
    if not fault:
        return f"{lines[0]} Deploy again to resume."
    lines.append(f"{fault['cause']}.")
    if task := fault["task"]:
        last_words = step.results.last_words(task, _LAST_LINES) or "(it printed nothing)"
        lines += [f"The last lines of {shown(step.results.log(task))}:", textwrap.indent(last_words, "  | ")]
    return "\n".join(lines)
