"""Find a task's host. The `tfherd` command opens the shell itself, since a step has no terminal."""

import os
from pathlib import Path

from _tfherd_shared.records import CHIEF, is_live
from tfherd._base.errors import UserError, suggest
from tfherd._context.step import HostStep, Step
from tfherd._context.store import Field, Store
from tfherd._steps import watch
from tfherd._transport import session
from tfherd._transport.link import script


class _Chosen(Store):
    task = Field[str]()
    host = Field[str]()


def choose(step: Step) -> None:
    record, name, task = watch.record(step), step.job.name, step.options.task or CHIEF
    hosts = {each["name"]: each["host"] for each in record["tasks"]}
    if "sweep" in record:
        trials = [trial["name"] for trial in record["sweep"]["trials"] if trial["host"]]
        cure = f"Name a trial, as in {trials[0]}." if trials else "Try again once a trial has started."
        raise UserError(f"{name} has no best trial, since none has a score yet. {cure}")
    if not hosts:
        cure = "Try again once it runs" if is_live(record) else "Deploy it again"
        raise UserError(f"{name} has no tasks, since it has not been given hosts. {cure}.")
    if task not in hosts:
        raise UserError(f"{name} has no task {task!r}. {suggest(task, hosts)}")
    if not (hosts[task] in step.play_hosts and step.reached(hosts[task])):
        raise UserError(
            f"{task} is on {hosts[task]}, which was not reached. Check the inventory, and any --limit."
        )
    chosen = _Chosen(step.state.folder)
    chosen.task.write(task)
    chosen.host.write(hosts[task])


def note_session(step: HostStep) -> None:
    chosen, name = _Chosen(step.state.folder), step.job.name
    if step.host != chosen.host.read():
        return
    if session.VARIABLE not in os.environ:
        raise UserError("A playbook has no terminal. Open a shell with the command `tfherd shell`.")
    task = chosen.task.read()
    if not step.link.run('[ ! -f "$run/hosts/$host/frozen/$task.sh" ] || echo found', task=task):
        raise UserError(f"{step.host}: {task} of {name} has no folder there now. Deploy the run again.")
    found = session.Session.of(step.link, step.connection, script("shell.sh"), task=task, name=name)
    found.save(Path(os.environ[session.VARIABLE]))
