"""Print the tasks' output, each line after its task's name."""

import json
import re
import time
from collections.abc import Iterator

from tfherd._base import events
from tfherd._base.errors import UserError, suggest
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._planning import redeploy
from tfherd._steps import watch

_LINES_BEFORE_FOLLOWING = 100
_SECONDS_BETWEEN_READS = 0.7


class _Logs(Store):
    hosts = Field[dict[str, str]]()  # of the tasks chosen
    piece = Field[str]()  # by task and number, since logs can be long
    marks = Field[dict[str, object]]()  # by host: how far each task's log has been read


def choose(step: Step) -> None:
    record, wanted = watch.record(step), step.options.task
    hosts = {task["name"]: task["host"] for task in record["tasks"]}
    if wanted:
        hosts["keeper"] = redeploy.chief_of(record)
        if wanted not in hosts:
            raise UserError(f"{step.job.name} has no task {wanted!r}. {suggest(wanted, hosts)}")
        hosts = {wanted: hosts[wanted]}
    if not any(step.reached(host) and host in step.play_hosts for host in hosts.values()):
        where = ", ".join(dict.fromkeys(hosts.values()))
        raise UserError(
            f"The output is on {where}, which was not reached. Check the inventory, and any --limit."
        )
    _Logs(step.state.folder).hosts.write(hosts)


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
    marks = _Logs(step.state.folder, step.host).marks.read()
    running = bool(marks)
    while running:
        running = bool(watch.look_patiently(step).launches)
        for task, text in _news(step, marks, -1, to_the_end=not running):
            _print(step, task, text)
        time.sleep(_SECONDS_BETWEEN_READS if running else 0)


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
    width = max(map(len, _Logs(step.state.folder).hosts.read()))
    lines = re.split(r"\r*\n|\r+", text.rstrip("\r").removesuffix("\n"))
    events.output("\n".join(f"{task:{width}} | {line}".rstrip() for line in lines))
