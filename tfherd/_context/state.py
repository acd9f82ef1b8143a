"""What one role's steps, or one command's, have found out. Each preflight begins it anew.

What only one module needs is a `Store` of that module's own.
"""

import secrets
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from _tfherd_shared.records import Document, Launch, RunRecord
from tfherd._context.needs import Needs
from tfherd._context.options import Options
from tfherd._context.store import Field, Store
from tfherd._hosts.facts import Facts
from tfherd._hosts.inventory import Cluster
from tfherd._hosts.problems import Problem
from tfherd._job.schema import Job
from tfherd._planning.plan import Plan
from tfherd._planning.redeploy import Decision
from tfherd._results.checkpoint_choice import Checkpoint
from tfherd._results.resume_from import ResumePoint
from tfherd._runtime.layers import Layer, Layers
from tfherd._transport.snapshot import Snapshot
from tfherd._transport.summary import Summary


@dataclass(frozen=True)
class Request:
    job: Job
    cluster: Cluster
    runs: Path
    private_files: list[Path]  # the inventory's, and keys and passwords that Ansible was given
    resume_from: Path | None = None
    job_file: Path = Path("job.yml")
    waits: bool = False  # for its GPUs
    is_by_name: bool = False  # no job file was given, so `job` has little more than the name


class HostState(Store):
    facts = Field[Facts]()  # if it was reached
    problem = Field[Problem]()  # if it was not
    has_broken_tools = Field[bool]()


class Shipment(Store):
    """The code, the data or the weights."""

    snapshot = Field[Snapshot | None]()
    summary = Field[Summary]()


class EarlierRoles(Store):
    """What this playbook has done about a run so far. It outlasts the `State`."""

    configured = Field[Document]()  # the job, code and data of the launch scripts that it wrote
    variables_of_configure = Field[dict[str, Document]]()  # by host: those that only that role was given
    plan = Field[Document]()  # as tfherd_plan
    has_told_of_set = Field[bool]()
    launch = Field[str]()  # that it started or attached to


class Failures(Store):
    """Of the first task of a role that failed."""

    _task = Field[str]()
    _message = Field[str]()  # by host

    def note(self, task: str, host: str, message: str) -> None:
        Failures(self.folder, host)._message.write(message)
        self._task.write(task)

    def precede(self, task: str) -> bool:
        """Whether it is before `task`. All hosts go through the failing one, since some wait for others."""
        return self._task.get() not in (None, task)

    def messages(self, hosts: list[str]) -> list[str]:
        return list(
            dict.fromkeys(filter(None, (Failures(self.folder, host)._message.get() for host in hosts)))
        )


class State(Store):
    needs = Field[Needs]()
    request = Field[Request]()
    role_variables = Field[dict[str, Document]]()
    may_be_limited = Field[bool]()  # by --limit
    start_options = Field[Options]()  # restart, fresh and adopt
    skipped_hosts = Field[list[str]]()  # of the play, but a condition keeps the role from them
    left_out = Field[list[str]]()  # candidates that are down or unfit, where no step is to run
    layers = Field[Layers]()
    requirements = Field[Layer | None]()
    gpus = Field[dict[str, list[int]]]()
    to_finetune = Field[Checkpoint | None]()
    resume_point = Field[ResumePoint | None]()
    plan = Field[Plan]()
    decision = Field[Decision]()
    launch = Field[Launch]()  # only if the run is really to start
    results_name = Field[str]()  # of its folder in runs/
    collected = Field[RunRecord]()

    def begin(self) -> None:
        """The old folder is first moved away whole, in case the last role still writes in it."""
        old = self.folder.with_name(f"{self.folder.name}-{secrets.token_hex(4)}")
        with suppress(FileNotFoundError):
            self.folder.rename(old)
        shutil.rmtree(old, ignore_errors=True)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def failures(self) -> Failures:
        return Failures(self.folder)

    def host(self, name: str) -> HostState:
        return HostState(self.folder, name)

    def shipment(self, kind: str) -> Shipment:
        return Shipment(self.folder, kind)

    def earlier_roles(self, run: str) -> EarlierRoles:
        return EarlierRoles(self.folder.with_name(f"{self.folder.name}-earlier"), run)
