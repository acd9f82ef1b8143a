"""The JSON documents that pass between the laptop, the keeper and the trainer. docs/formats.md explains them.

One with `total=False` is empty where there is none, and may lack a key that an earlier release had not.
"""

from __future__ import annotations

import os
import time
from typing import Any, Dict, Literal, TypedDict

Document = Dict[str, Any]  # any other JSON object

FORMAT = 2  # of run.json, and of all in a run's .tfherd/
READABLE_FORMATS = (1, FORMAT)
CHIEF = "worker-0"
START_MARKER = "=== tfherd starts"  # parts the attempts in a task's log

Phase = Literal["starting", "running", "finishing", "saving", "halting", "waiting", "ended"]
Outcome = Literal["succeeded", "failed", "stopped"]


def new_run_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}"


class Progress(TypedDict, total=False):
    """progress.json, from the built-in trainer. For a script, the keeper works out what it can."""

    global_step: int
    max_steps: int
    examples_per_step: int
    examples_per_second: float
    validated_step: int | None
    metrics: dict[str, float]
    finetune: list[str]
    warnings: list[str]


class PlannedTask(TypedDict):
    name: str
    host: str
    address: str
    port: int
    gpus: list[int]


class SupervisorPlan(TypedDict):
    address: str
    port: int
    shares_gpus: bool
    guarding: dict[str, str]  # what goes first in LD_PRELOAD and its like


class RulesPlan(TypedDict):
    restarts_workers_alone: bool
    built_in: bool
    restarts: int
    timeout: float | None
    stall_timeout: float | None
    grace_period: float


class ToRepeat(TypedDict, total=False):
    job: Document
    ps_hosts: str
    worker_hosts: str
    versions: Document


class HostPlan(TypedDict):
    """plan.json: what `configure` tells each host of the whole run."""

    format: int
    name: str
    tasks: list[PlannedTask]
    supervisors: dict[str, SupervisorPlan]  # by host
    peers: tuple[str, ...]
    rules: RulesPlan
    inputs: Document
    to_repeat: ToRepeat


class Launch(TypedDict, total=False):
    """launch.json: what sets one start apart from the next."""

    id: str
    launch: str
    parent: str | None
    continues: list[str]
    launches: list[str]
    seed: str | None  # the version of the weights that --resume-from sent for this start
    seeded_with: str | None  # the same, for the start that began this history
    claim: Document  # becomes origin.json
    secret: str


class TaskRecord(PlannedTask):
    state: Literal["not started", "running", "exited", "lost"]
    started_at: float | None
    ended_at: float | None
    exit_code: int | None


class FaultRecord(TypedDict):
    cause: str
    task: str | None
    host: str | None


class RunRecord(Progress, ToRepeat, total=False):
    """run.json"""

    format: int
    name: str
    id: str
    launch: str
    parent: str | None
    launches: list[str]
    origin: Document | None
    state: Literal["running", Outcome]
    phase: Phase
    started_at: float
    ended_at: float | None
    restarts: int
    fault: FaultRecord | None
    tasks: list[TaskRecord]
