"""Print the tasks' output, each line after its task's name."""

import json
import re
import time
from collections.abc import Iterator

from _tfherd_shared.records import RunRecord, is_live
from _tfherd_shared.standing import keeper_of
from tfherd._base import events
from tfherd._base.errors import UserError, suggest
from tfherd._base.paths import shown
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._planning import whereabouts
from tfherd._results.history.placing import OF_THE_KEEPER
from tfherd._steps import watch
from tfherd._transport.link import Unreachable

_LINES_BEFORE_FOLLOWING = 100
_SECONDS_BETWEEN_READS = 0.7
_A_TASK = r"(ps|worker|evaluator)-[0-9]+"


class _Logs(Store):
    wanted = Field[str]()  # a task; empty for all
    hosts = Field[dict[str, str]]()  # of those tasks, as far as they are placed
    piece = Field[str]()  # by task and number, since logs can be long
    marks = Field[dict[str, object]]()  # by host: how far each task's log has been read


def choose(step: Step) -> None:
    name, wanted = step.job.name, step.options.task
    if not step.host_with_the_record() and step.request.is_by_name and step.results.record():
        raise UserError(
            f"The hosts that were reached have no run named {name}. "
            f"What was fetched of its output is in {shown(step.results.folder)}/logs/."
        )
    record = watch.record(step)
    if "trial" in record and wanted in OF_THE_KEEPER:
        raise UserError(
            f"{name} is a trial, and has no keeper log of its own. "
            f"For its sweep's, run logs {record['trial']['sweep']} {wanted}."
        )
    if "sweep" in record and wanted not in OF_THE_KEEPER:
        events.say("Logs", f"{name} has no best trial, since none has a score yet. This is its keeper's log.")
        wanted = "keeper"
    elif not record["tasks"] and wanted not in OF_THE_KEEPER and is_live(record):
        events.say("Logs", f"{name} is queued, so no task has started")
    elif not (record["tasks"] or wanted):
        events.say("Logs", f"{name} ended before any task was placed. This is its keeper's log.")
        wanted = "keeper"
    hosts = _hosts(record, wanted)
    if wanted and not hosts and (record["tasks"] or not re.fullmatch(_A_TASK, wanted)):
        raise UserError(f"{name} has no task {wanted!r}. {suggest(wanted, [*_hosts(record, ''), 'keeper'])}")
    if hosts and not any(step.reached(host) and host in step.play_hosts for host in hosts.values()):
        where = ", ".join(dict.fromkeys(hosts.values()))
        raise UserError(
            f"The output is on {where}, which was not reached. Check the inventory, and any --limit."
        )
    _Logs(step.state.folder).wanted.write(wanted)
    _Logs(step.state.folder).hosts.write(hosts)


def _hosts(record: RunRecord, wanted: str) -> dict[str, str]:
    if wanted in OF_THE_KEEPER:
        return {wanted: keeper_of(record)}
    return {task["name"]: task["host"] for task in record["tasks"] if wanted in ("", task["name"])}


def read(step: HostStep) -> None:
    follows, lines = step.options.follow, step.options.tail
    if follows and lines < 0:
        lines = _LINES_BEFORE_FOLLOWING
    marks = dict.fromkeys(_own_tasks(step))
    counts = dict.fromkeys(marks, 0)
    for task, text in _news(step, marks, lines, to_the_end=not follows):
        _Logs(step.state.folder, task, counts[task]).piece.write(text)
        counts[task] += 1
    _Logs(step.state.folder, step.host).marks.write(marks)


def show(step: Step) -> None:
    """What there is so far, one task after the other."""
    for task in _Logs(step.state.folder).hosts.read():
        count = 0
        while text := _Logs(step.state.folder, task, count).piece.get():
            _print(step, task, text)
            count += 1


def follow(step: HostStep) -> None:
    """A run that its keeper places may come to any host, and move, for as long as it has not ended."""
    marks = _Logs(step.state.folder, step.host).marks.read()
    may_come = step.reached(step.host) and step.found.has_run and "keeper" in watch.record(step)
    running = bool(marks) or may_come
    while running:
        try:
            running = bool((watch.look_patiently if marks else watch.look)(step).launches)
        except Unreachable as error:
            events.warn(str(error))  # it has no task
            return
        if may_come:
            _note_placement(step)
            marks = dict.fromkeys(_own_tasks(step)) | marks
        for task, text in _news(step, marks, _LINES_BEFORE_FOLLOWING, to_the_end=not running):
            _print(step, task, text)
        time.sleep(_SECONDS_BETWEEN_READS if running else 0)
    _Logs(step.state.folder, step.host).marks.write(marks)


def finish(step: HostStep) -> None:
    """A short run may have ended on one host before another had told where it was placed."""
    known = _Logs(step.state.folder, step.host).marks.read()
    missed = dict.fromkeys(task for task in _own_tasks(step) if task not in known)
    for task, text in _news(step, missed, _LINES_BEFORE_FOLLOWING, to_the_end=True):
        _print(step, task, text)


def _note_placement(step: HostStep) -> None:
    """Only a host with the record knows it. The others learn it from here."""
    logs, record = _Logs(step.state.folder), step.found.run.record
    if record and record["launch"] == whereabouts.latest(step.all_facts()).get("launch") and record["tasks"]:
        logs.hosts.write(_hosts(record, logs.wanted.read()))


def _own_tasks(step: HostStep) -> list[str]:
    hosts = _Logs(step.state.folder).hosts.read()
    return [
        task for task in hosts if hosts[task] == step.host and step.reached(step.host) and step.found.has_run
    ]


def _news(
    step: HostStep, marks: dict[str, object], lines: int, to_the_end: bool
) -> Iterator[tuple[str, str]]:
    """Moves `marks` on."""
    more = bool(marks)
    while more:
        asked = {"logs": f"{step.layout.run}/logs", "marks": marks, "lines": lines, "to_the_end": to_the_end}
        answers = json.loads(step.link.ask("tail.py", "read", **asked))
        marks |= {task: answer["mark"] for task, answer in answers.items()}
        more = any(answer["more"] for answer in answers.values())
        yield from ((task, answer["text"]) for task, answer in answers.items() if answer["text"])


def _print(step: Step, task: str, text: str) -> None:
    width = max(map(len, [task, *_Logs(step.state.folder).hosts.read()]))
    lines = re.split(r"\r*\n|\r+", text.rstrip("\r").removesuffix("\n"))
    events.output("\n".join(f"{task:{width}} | {line}".rstrip() for line in lines))
