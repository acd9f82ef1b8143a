"""Every decision of the keeper, as a pure state machine.

starting -> running -> finishing (the chief is done) -> halting -> ended
                    -> saving (stop, or timeout)     ->    |
                    -> (a fault)                     ->    '-> waiting -> starting

An async worker that may restart alone does so within `running`.
A run that the keeper places is `queued` before each attempt, and goes back there from `halting` if a stranger
has taken its GPU during the start-up.
"""

import math
import signal
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from _tfherd_shared.records import CHIEF, Outcome, Phase
from _tfherd_shared.task_status import EXIT_DO_NOT_RETRY

HOST_SILENCE = 30.0  # then all tasks are stopped
HOST_GONE = 90.0  # then the host is no longer waited for
FINISH_GRACE = 30.0  # for the other workers, once the chief is done
PS_GRACE = 3.0  # for a script's ps, which may never end, once all workers are done
SAVE_GRACE = 120.0
TERM_GRACE = 10.0
FAULT_GRACE = 2.0  # for the built-in trainer, which can save nothing once a task is missing
START_GRACE = 60.0  # added to stall_timeout while the built-in trainer loads
START_UP = 120.0  # within which a GPU that is lost to a stranger costs no restart
LONGEST_BACK_OFF = 10.0
_AT_ONCE = 2.0


@dataclass(frozen=True)
class Rules:
    hosts_of_tasks: Mapping[str, str]  # in start order
    built_in: bool
    restarts: int
    began_at: float
    timeout: float | None = None
    stall_timeout: float | None = None
    grace_period: float = FINISH_GRACE
    restarts_workers_alone: bool = False  # all but the chief
    queues: bool = False


@dataclass(frozen=True)
class Exit:
    code: int  # minus the signal's number if one killed the task
    at: float
    reason: str = ""
    hopeless: bool = False


@dataclass(frozen=True)
class Fault:
    cause: str
    at: float
    task: str | None = None
    host: str | None = None
    exit_code: int | None = None


@dataclass(frozen=True)
class Seen:
    now: float
    tasks: Mapping[str, Exit | None]  # those spawned in this attempt; None while one runs
    heard_at: Mapping[str, float] = field(default_factory=dict)  # by host
    progress_at: float = 0.0
    stop_requested: bool = False
    refusing: Collection[str] = ()  # hosts that are up, but without this run's supervisord
    frozen: Collection[str] = ()  # tasks
    copied_at: float = 0.0  # when a piece of a checkpoint last went to a task that waits for it
    is_placed: bool = False
    cannot_fit: Fault | None = None  # since hosts have gone
    taken: str | None = None  # the run's GPUs that a stranger uses, in words; None until the hosts were asked


@dataclass(frozen=True)
class State:
    phase: Phase
    since: float
    restarts: int = 0
    outcome: Outcome | None = None  # None while the run may still go on
    fault: Fault | None = None
    lone_restarts: int = 0  # among `restarts`
    requeues: int = 0  # not among them
    placed_at: float = 0.0
    gives_way: bool = False  # to a stranger

    @property
    def attempt(self) -> int:
        return self.restarts - self.lone_restarts + self.requeues


@dataclass(frozen=True)
class Start:
    task: str


@dataclass(frozen=True)
class Restart:
    task: str


@dataclass(frozen=True)
class Signal:
    task: str
    number: int


Command = Start | Restart | Signal
Decision = tuple[State, list[Command]]


def advance(rules: Rules, state: State, seen: Seen) -> Decision:
    match state.phase:
        case "queued":
            return _await_placement(rules, state, seen)
        case "starting" | "running":
            return _supervise(rules, state, seen)
        case "finishing":
            return _finish(rules, state, seen)
        case "saving":
            return _await_save(rules, state, seen)
        case "halting":
            return _await_halt(rules, state, seen)
        case "waiting":
            return _back_off(rules, state, seen)
        case "ended":
            return state, []


def may_have_lost_a_gpu(rules: Rules, state: State, seen: Seen) -> bool:
    """Whether a task has crashed during the start-up, and all are gone. `Seen.taken` must then be told."""
    crash = state.fault if state.phase == "halting" and state.outcome in (None, "failed") else None
    return bool(
        crash and _is_at_the_start(rules, state, crash) and not _running(seen) and not _lost_hosts(seen)
    )


def _is_at_the_start(rules: Rules, state: State, fault: Fault) -> bool:
    return rules.queues and bool(fault.exit_code) and 0 <= fault.at - state.placed_at < START_UP


def _await_placement(rules: Rules, state: State, seen: Seen) -> Decision:
    if ending := _ending(rules, state, seen):
        return replace(ending, phase="ended", since=seen.now), []
    if seen.cannot_fit:
        return replace(state, phase="ended", since=seen.now, outcome="failed", fault=seen.cannot_fit), []
    if seen.is_placed:
        return replace(state, phase="starting", since=seen.now, placed_at=seen.now), []
    return state, []


def _supervise(rules: Rules, state: State, seen: Seen) -> Decision:
    chief = seen.tasks.get(CHIEF)
    crash = _first_crash(rules, seen)
    unstarted = _unstarted(rules, seen)
    only_lone = _only_lone_workers_crashed(rules, seen)
    if chief and chief.code == 0 and not (crash and crash.at <= chief.at and not only_lone):
        if unstarted:  # a quick chief does not keep the others from running
            return _halt_on_lost_host(rules, state, seen) or (state, [Start(unstarted[0])])
        return replace(state, phase="finishing", since=seen.now, outcome="succeeded", fault=None), []
    if crash and (
        unstarted
        or not only_lone
        or _is_at_the_start(rules, state, crash)
        or state.restarts >= rules.restarts
    ):
        return _halt_after(
            crash, rules, state, seen, retry=not _is_hopeless(rules, seen.tasks[crash.task or ""])
        )
    # At once if the run is to end, since the chief saves only when every worker has left.
    if crash and crash.task and (seen.now - crash.at >= _pause(state) or _ending(rules, state, seen)):
        counted = replace(state, restarts=state.restarts + 1, lone_restarts=state.lone_restarts + 1)
        return replace(counted, fault=crash), [Restart(crash.task)]
    if ending := _ending(rules, state, seen):
        if rules.built_in and CHIEF in seen.tasks:
            return replace(ending, phase="saving", since=seen.now), [Signal(CHIEF, signal.SIGTERM)]
        return _halt(ending, seen)
    if lost := _halt_on_lost_host(rules, state, seen):
        return lost
    if seen.taken:
        return _halt(replace(state, gives_way=True), seen)
    if unstarted:
        return state, [Start(unstarted[0])]
    if stall := _stall(rules, state, seen):
        return _halt_after(stall, rules, state, seen, retry=True)
    return replace(state, phase="running"), []


def _only_lone_workers_crashed(rules: Rules, seen: Seen) -> bool:
    return rules.restarts_workers_alone and all(
        task.startswith("worker-") and task != CHIEF and not _is_hopeless(rules, ended)
        for task, ended in seen.tasks.items()
        if ended and ended.code
    )


def _is_hopeless(rules: Rules, ended: Exit | None) -> bool:
    return bool(ended and (ended.hopeless or (rules.built_in and ended.code == EXIT_DO_NOT_RETRY)))


def _stall(rules: Rules, state: State, seen: Seen) -> Fault | None:
    began = state.since + (START_GRACE if rules.built_in and seen.progress_at <= state.since else 0)
    if (
        not rules.stall_timeout
        or seen.now - max(began, seen.progress_at, seen.copied_at) <= rules.stall_timeout
    ):
        return None
    cause = f"There was no progress for {rules.stall_timeout:g} s (stall_timeout)"
    for task in seen.frozen:
        host = rules.hosts_of_tasks[task]
        return Fault(f"{cause}: {task} on {host} is frozen", seen.now, task, host)
    return Fault(cause, seen.now)


def _pause(state: State) -> float:
    return float(min(2.0 ** min(state.restarts, 10), LONGEST_BACK_OFF))


def _finish(rules: Rules, state: State, seen: Seen) -> Decision:
    running = _running(seen)
    last_exit = max(ended.at for ended in seen.tasks.values() if ended)
    only_ps_linger = all(task.startswith("ps-") for task in running) and seen.now - last_exit > PS_GRACE
    out_of_time = seen.now - max(state.since, seen.copied_at) > rules.grace_period or seen.stop_requested
    if not running or out_of_time or (only_ps_linger and not rules.built_in):
        return _halt(state, seen)
    return state, []


def _await_save(rules: Rules, state: State, seen: Seen) -> Decision:
    chief = seen.tasks.get(CHIEF)
    if chief and chief.code == 0:  # it reached its last step before it heard
        return replace(state, phase="finishing", since=seen.now, outcome="succeeded", fault=None), []
    if chief or _first_crash(rules, seen) or _lost_hosts(seen) or seen.now - state.since > SAVE_GRACE:
        return _halt(state, seen)
    return state, []


def _await_halt(rules: Rules, state: State, seen: Seen) -> Decision:
    lost = _lost_hosts(seen)
    if running := [task for task in _running(seen) if rules.hosts_of_tasks[task] not in lost]:
        overdue = seen.now - state.since > (FAULT_GRACE if rules.built_in and state.fault else TERM_GRACE)
        return state, [Signal(task, signal.SIGKILL) for task in running if overdue]
    for task in _unstarted(rules, seen)[:1]:
        # Its host may have spawned it and not yet said so.
        host = rules.hosts_of_tasks[task]
        if host not in lost and seen.heard_at.get(host, math.inf) < state.since:
            return state, []
    asks = may_have_lost_a_gpu(rules, state, seen)
    if asks and seen.taken is None:
        return state, []
    if state.gives_way or (asks and seen.taken):
        fault = Fault(f"Someone else took {seen.taken} while the run was starting", seen.now)
        queued = replace(state, phase="queued", since=seen.now, requeues=state.requeues + 1)
        return replace(queued, outcome=None, fault=fault, gives_way=False), []
    if state.fault and state.fault.task and (crash := _first_crash(rules, seen)):
        # The crash that caused the others may have been the last to be reported.
        state = replace(state, fault=_earlier(crash, state.fault))
    if lost and state.outcome in (None, "failed"):
        # Tasks crash when a peer's host goes, and sooner than its silence is noticed.
        state = replace(state, fault=_earlier(state.fault, _silence(lost[0], seen)))
    if lost and not state.outcome:
        gone = any(host in seen.refusing or seen.now - seen.heard_at[host] > HOST_GONE for host in lost)
        ending = _ending(rules, state, seen) or (replace(state, outcome="failed") if gone else None)
        if not ending:
            return state, []  # it may come back
        state = ending
    return replace(state, phase="ended" if state.outcome else "waiting", since=seen.now), []


def _back_off(rules: Rules, state: State, seen: Seen) -> Decision:
    if ending := _ending(rules, state, seen):
        return replace(ending, phase="ended", since=seen.now), []
    if seen.now - state.since >= _pause(state):
        counted = replace(state, since=seen.now, restarts=state.restarts + 1)
        return replace(counted, phase="queued" if rules.queues else "starting"), []
    return state, []


def _ending(rules: Rules, state: State, seen: Seen) -> State | None:
    if seen.stop_requested:
        return replace(state, outcome="stopped", fault=None)
    if rules.timeout and seen.now - rules.began_at > rules.timeout:
        fault = Fault(f"The run reached its timeout of {rules.timeout:g} s", seen.now)
        return replace(state, outcome="failed", fault=fault)
    return None


def _halt_on_lost_host(rules: Rules, state: State, seen: Seen) -> Decision | None:
    lost = _lost_hosts(seen)
    return _halt_after(_silence(lost[0], seen), rules, state, seen, retry=True) if lost else None


def _halt_after(fault: Fault, rules: Rules, state: State, seen: Seen, retry: bool) -> Decision:
    goes_on = retry and state.restarts < rules.restarts
    return _halt(replace(state, fault=fault, outcome=None if goes_on else "failed"), seen)


def _halt(state: State, seen: Seen) -> Decision:
    halting = replace(state, phase="halting", since=seen.now)
    return halting, [Signal(task, signal.SIGTERM) for task in _running(seen)]


def _unstarted(rules: Rules, seen: Seen) -> list[str]:
    return [task for task in rules.hosts_of_tasks if task not in seen.tasks]


def _running(seen: Seen) -> list[str]:
    return [task for task, ended in seen.tasks.items() if ended is None]


def _lost_hosts(seen: Seen) -> list[str]:
    """The longest silent first."""
    lost = [
        host for host, at in seen.heard_at.items() if seen.now - at > HOST_SILENCE or host in seen.refusing
    ]
    return sorted(lost, key=lambda host: seen.heard_at[host])


def _silence(host: str, seen: Seen) -> Fault:
    silent = {other for other, at in seen.heard_at.items() if abs(at - seen.heard_at[host]) < _AT_ONCE}
    cause = (
        f"{host} did not answer the keeper's host for {HOST_SILENCE:g} s (is it down, or behind a firewall?)"
    )
    if host in seen.refusing:
        cause = (
            f"{host} no longer runs this run's supervisord (was the host rebooted, or the process killed?)"
        )
    elif len(silent) == len(seen.heard_at) - 1 > 1:
        (own,) = set(seen.heard_at) - silent
        return Fault(
            f"{own} was cut off from all other hosts for {HOST_SILENCE:g} s", seen.heard_at[host], host=own
        )
    return Fault(cause, seen.heard_at[host], host=host)


def _earlier(fault: Fault | None, other: Fault) -> Fault:
    return fault if fault and fault.at < other.at else other


def _first_crash(rules: Rules, seen: Seen) -> Fault | None:
    crashes = [
        (ended.at, task, ended.code, ended.reason)
        for task, ended in seen.tasks.items()
        if ended and ended.code
    ]
    if not crashes:
        return None
    at, task, code, reason = min(crashes)
    how = (
        f"exited with code {code}"
        if code > 0
        else f"was killed by signal {-code} ({signal.strsignal(-code)})"
    )
    host = rules.hosts_of_tasks[task]
    return Fault(f"{task} on {host} {how}" + (f": {reason}" if reason else ""), at, task, host, code)
