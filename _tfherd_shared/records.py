"""The JSON documents that pass between the laptop, the keeper and the trainer. docs/formats.md explains them.

One with `total=False` is empty where there is none, and may lack a key that an earlier release had not.
"""

from __future__ import annotations

import os
import re
import time
from typing import Any, Dict, Literal, TypedDict

Document = Dict[str, Any]  # any other JSON object

FORMAT = 2  # of run.json, and of all in a run's .tfherd/
READABLE_FORMATS = (1, FORMAT)
CHIEF = "worker-0"
FINISHED = ("succeeded", "failed", "pruned")  # the states of a trial that is not run again
START_MARKER = "=== tfherd starts"  # parts the attempts in a task's log

Phase = Literal["queued", "starting", "running", "finishing", "saving", "halting", "waiting", "ended"]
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
    time_shares: dict[str, dict[str, float]]  # by worker and use
    stopped_early: str  # when and why
    advice: str  # on speed
    local_steps: list[Document]  # the choices of `auto`


class PlannedTask(TypedDict):
    name: str
    host: str
    address: str
    port: int
    gpus: list[int]


class _OfSomeCalls(TypedDict, total=False):
    run: str  # which of those that the keeper places is meant


class SupervisorPlan(_OfSomeCalls):
    address: str
    port: int
    shares_gpus: bool
    guarding: dict[str, str]  # what goes first in LD_PRELOAD and its like


class LinkedHost(TypedDict):
    address: str  # or name, at which the others reach it
    own_addresses: list[str]  # of its interfaces
    login: int  # the same for hosts that are one user on one machine, which need no tunnel between them
    tunnel_port: int  # 0 if the run has no tunnel


class LinksPlan(TypedDict):
    """From this, each host sets up its port guard and its tunnel."""

    encrypt: bool
    peers: list[str]  # may call the ports that a script opens itself
    allow_from: list[str]  # may call those and the tasks' ports
    hosts: dict[str, LinkedHost]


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


class QueuePlan(TypedDict):
    """For a run that its keeper places. Its plan has no tasks until then."""

    keeper: str  # the host
    chief: str | None  # the host, if the inventory fixes it or it has the run's results
    demand: Document  # a placement.Demand
    addresses: dict[str, str]  # by host, for its tasks; its supervisord may be on loopback
    first_ports: dict[str, int]  # by host
    chief_name: str  # in the cluster's description
    sweep: Document | None  # the job's, as the schema dumps it
    metric: str  # by which a sweep's trials are judged
    resumes_after_reboot: bool


class _OfSomePlans(TypedDict, total=False):
    queue: QueuePlan


class HostPlan(_OfSomePlans):
    """plan.json: what `configure` tells each host of the whole run."""

    format: int
    name: str
    tasks: list[PlannedTask]
    supervisors: dict[str, SupervisorPlan]  # by host
    links: LinksPlan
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
    spare_of: str | None  # the chief's host, if that was a spare; it is laid out as a laptop's runs/NAME/
    claim: Document  # becomes origin.json
    git: Document | None  # the commit, and whether the tree was dirty
    sweep: str  # of a trial: its sweep's name
    ticket: str  # its place in the queue
    first_trial: int  # above the number of any trial that the hosts have of this name
    secret: str
    tunnel_key: str  # only on its way to a host, which keeps it in a file of its own


class TaskRecord(PlannedTask):
    state: Literal["not started", "running", "exited", "lost"]
    started_at: float | None
    ended_at: float | None
    exit_code: int | None


class FaultRecord(TypedDict):
    cause: str
    task: str | None
    host: str | None


class Waiting(TypedDict):
    place: int  # 1 if no older run waits for the same
    needs: str  # as in "2 GPUs on gpu1"
    obstacles: list[str]  # as in "gpu1: GPU 0 is used by someone else"


class Trial(TypedDict):
    """As its sweep knows it."""

    name: str
    number: int
    state: Literal["queued", "running", "pruned", Outcome]
    settings: Document  # by dotted key; numbers are numbers
    host: str | None  # of its chief, once it has been placed
    step: int
    score: float | None
    cause: str | None  # of its failure


class SweepRecord(TypedDict):
    metric: str
    direction: Literal["maximize", "minimize"]
    planned: int
    best: str | None  # a trial's name
    trials: list[Trial]  # those drawn so far


class TrialOf(TypedDict):
    sweep: str
    sweep_id: str
    number: int
    settings: Document
    metric: str
    direction: Literal["maximize", "minimize"]
    score: float | None
    pruned: bool  # stopped early by its sweep


class RunRecord(Progress, ToRepeat, total=False):
    """run.json"""

    format: int
    name: str
    id: str
    launch: str
    parent: str | None
    launches: list[str]
    origin: Document | None
    git: Document | None
    state: Literal["queued", "running", Outcome]
    phase: Phase
    started_at: float
    ended_at: float | None
    restarts: int
    restarts_earned: int  # back, by steady progress
    fault: FaultRecord | None
    tasks: list[TaskRecord]
    # Only of a run that its keeper places. It has no tasks before that, and a sweep never has any.
    keeper: str  # the host
    chief: str | None  # the host; a sweep's is its keeper's
    has_results: bool  # on the chief's host, once a single run has ended
    queued_at: float
    waiting: Waiting | None
    workers_wanted: int  # with min_workers; `tasks` has those that it has now
    absent_hosts: dict[str, str]  # why each is not used now
    sweep: SweepRecord
    trial: TrialOf


def is_live(record: RunRecord) -> bool:
    return record.get("state") in ("queued", "running")


def trial_name(sweep: str, number: int) -> str:
    return f"{sweep}-trial-{number:03}"


def trial_number(sweep: str, name: str) -> int | None:
    """None if `name` is not that of one of the sweep's trials."""
    found = re.fullmatch(rf"{re.escape(sweep)}-trial-([0-9]{{3,}})", name)
    return int(found[1]) if found else None
