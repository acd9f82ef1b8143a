"""Every decision of the keeper, as a pure state machine.

starting -> running -> finishing (the chief is done) -> halting -> ended
                    -> saving (stop, or timeout)     ->    |
                    -> (a fault)                     ->    '-> waiting -> starting

An async worker that may restart alone does so within `running`.
A run that the keeper places is `queued` before each attempt. It goes there straight from `halting`, and
spends no restart, if a stranger has taken its GPU during the start-up, or if it has halted to grow.
"""

import math
import signal
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from _tfherd_shared.records import CHIEF, Outcome, Phase
from _tfherd_shared.task_status import EXIT_DO_NOT_RETRY
from launcher._keeper.exits import ending_in_words

HOST_SILENCE = 30.0  # then all tasks are stopped
HOST_GONE = 90.0  # then the host is no longer waited for
HOST_REFUSAL = 15.0  # before a host's supervisord counts as gone; a killed one is back sooner
FINISH_GRACE = 30.0  # for the other workers, once the chief is done
PS_GRACE = 3.0  # for a script's ps, which may never end, once all workers are done
SAVE_GRACE = 120.0
TERM_GRACE = 10.0
FAULT_GRACE = 2.0  # for the built-in trainer, which can save nothing once a task is missing
START_GRACE = 60.0  # added to stall_timeout while the built-in trainer loads
START_UP = 120.0  # within which a GPU that is lost to a stranger costs no restart
LONGEST_BACK_OFF = 10.0
STEADY = 300.0  # so much progress without a fault earns a restart back
LONGEST_STEADY = 6 * 3600.0  # for a script that tells no steps
HOST_LOSSES = 3  # in a row, which a run that outlives hosts may have whatever its `restarts`
ROOM_LASTS = 15.0  # before a run grows into it, since a host may come and go
_JUST_SAVED = 5.0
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
    outlives_hosts: bool = False


@dataclass(frozen=True)
class Exit:
    code: int  # minus the signal's number if one killed the task
    at: float
    reason: str = ""
    hopeless: bool = False
    cause: str = ""  # if its host ended or lost it, through no fault of its own


@dataclass(frozen=True)
class Fault:
    cause: str
    at: float
    task: str | None = None
    host: str | None = None
    exit_code: int | None = None

    @property
    def is_a_hosts(self) -> bool:
        return bool(self.host and not self.task)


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
    step: int = 0
    saved_at: float = 0.0  # when a new checkpoint was last found whole
    room_since: float | None = None  # for more than the run has now
    unheard: Collection[str] = ()  # hosts that may have gone before this keeper came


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
    grows: bool = False
    growths: int = 0  # not among `restarts`
    earned: int = 0  # of `restarts`, back
    earned_at: float = 0.0
    furthest_step: int = 0  # when it last halted or earned
    longest_attempt: float = 0.0

    @property
    def attempt(self) -> int:
        return self.restarts - self.lone_restarts + self.requeues + self.growths

    @property
    def spent(self) -> int:
        return self.restarts - self.earned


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
        or not _may_restart(rules, state, crash)
    ):
        return _halt_after(
            crash, rules, state, seen, retry=not _is_hopeless(rules, seen.tasks.get(crash.task or ""))
        )
    # At once if the run is to end, since the chief saves only when every worker has left.
    if crash and crash.task and (seen.now - crash.at >= _pause(state) or _ending(rules, state, seen)):
        counted = replace(state, restarts=state.restarts + 1, lone_restarts=state.lone_restarts + 1)
        return replace(counted, fault=crash), [Restart(crash.task)]
    if ending := _ending(rules, state, seen):
        return _save_and_halt(rules, ending, seen)
    if lost := _halt_on_lost_host(rules, state, seen):
        return lost
    if seen.taken:
        return _halt(replace(state, gives_way=True), seen)
    if unstarted:
        return state, [Start(unstarted[0])]
    if stall := _stall(rules, state, seen):
        return _halt_after(stall, rules, state, seen, retry=True)
    if not crash and _may_grow(rules, state, seen):
        return _save_and_halt(rules, replace(state, grows=True, fault=None), seen)
    return replace(_with_earnings(state, seen), phase="running"), []


def _save_and_halt(rules: Rules, state: State, seen: Seen) -> Decision:
    if rules.built_in and CHIEF in seen.tasks:
        return replace(state, phase="saving", since=seen.now), [Signal(CHIEF, signal.SIGTERM)]
    return _halt(state, seen)


def _may_grow(rules: Rules, state: State, seen: Seen) -> bool:
    """The built-in trainer saves when it is told to. A script must just have done so."""
    if seen.room_since is None or seen.now - seen.room_since < ROOM_LASTS:
        return False
    if rules.built_in:
        return seen.step > state.furthest_step
    return seen.saved_at > max(state.since, seen.now - _JUST_SAVED)


def _with_earnings(state: State, seen: Seen) -> State:
    """Only new ground counts, so a crash that comes back at the same place earns nothing."""
    began = max(state.since, state.earned_at, state.fault.at if state.fault else 0)
    if seen.step:
        is_earned = seen.step > state.furthest_step and seen.now - began >= STEADY
    else:
        is_earned = seen.progress_at - began >= min(state.longest_attempt + STEADY, LONGEST_STEADY)
    if not (state.spent and is_earned):
        return state
    return replace(state, earned=state.earned + 1, earned_at=seen.now, furthest_step=seen.step)


def _may_restart(rules: Rules, state: State, fault: Fault) -> bool:
    return state.spent < max(rules.restarts, HOST_LOSSES * (rules.outlives_hosts and fault.is_a_hosts))


def _only_lone_workers_crashed(rules: Rules, seen: Seen) -> bool:
    return rules.restarts_workers_alone and all(
        task.startswith("worker-") and task != CHIEF and not (ended.cause or _is_hopeless(rules, ended))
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
    return float(min(2.0 ** min(state.spent, 10), LONGEST_BACK_OFF))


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
    state = replace(state, furthest_step=max(state.furthest_step, seen.step))
    if state.grows and not state.outcome:
        return replace(state, phase="queued", since=seen.now, grows=False, growths=state.growths + 1), []
    asks = may_have_lost_a_gpu(rules, state, seen)
    if asks and seen.taken is None:
        return state, []
    if state.gives_way or (asks and seen.taken):
        taken = Fault(f"Someone else took {seen.taken} while the run was starting", seen.now)
        queued = replace(state, phase="queued", since=seen.now, requeues=state.requeues + 1)
        return replace(queued, outcome=None, fault=taken, gives_way=False), []
    if state.fault and state.fault.task and (crash := _first_crash(rules, seen)):
        # The crash that caused the others may have been the last to be reported.
        state = replace(state, fault=_earlier(crash, state.fault))
    gone = any(host in seen.refusing or seen.now - seen.heard_at[host] > HOST_GONE for host in lost)
    # Hosts that fell silent together may come back one by one, and the last is no more to blame.
    is_known = state.fault and state.fault.is_a_hosts and not (gone or state.outcome or rules.queues)
    if lost and state.outcome in (None, "failed") and not is_known:
        # Tasks crash when a peer's host goes, and sooner than its silence is noticed.
        state = replace(state, fault=_earlier(state.fault, _silence(lost[0], seen)))
    fault = state.fault if state.outcome == "failed" and rules.outlives_hosts else None
    if fault and fault.is_a_hosts and _may_restart(rules, state, fault):
        state = replace(state, outcome=None)
    if lost and not (state.outcome or rules.queues):  # the queue knows whether it can do without that host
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
    goes_on = retry and _may_restart(rules, state, fault)
    return _halt(replace(state, fault=fault, outcome=None if goes_on else "failed"), seen)


def _halt(state: State, seen: Seen) -> Decision:
    longest = max(state.longest_attempt, seen.now - state.since)
    halting = replace(state, phase="halting", since=seen.now, longest_attempt=longest)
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
    at = 0.0 if host in seen.unheard else seen.heard_at[host]
    silent = {other for other, at in seen.heard_at.items() if abs(at - seen.heard_at[host]) < _AT_ONCE}
    cause = (
        f"{host} did not answer the keeper's host for {HOST_SILENCE:g} s (is it down, or behind a firewall?)"
    )
    if host in seen.refusing:
        cause = (
            f"{host} no longer runs this run's supervisord "
            "(was the host rebooted, its disk wiped, or the process killed?)"
        )
    elif len(silent) == len(seen.heard_at) - 1 > 1:
        (own,) = set(seen.heard_at) - silent
        return Fault(f"{own} was cut off from all other hosts for {HOST_SILENCE:g} s", at, host=own)
    return Fault(cause, at, host=host)


def _earlier(fault: Fault | None, other: Fault) -> Fault:
    return fault if fault and fault.at < other.at else other


def _first_crash(rules: Rules, seen: Seen) -> Fault | None:
    crashes = sorted(
        (ended.at, task, ended.code, ended.reason, ended.cause)
        for task, ended in seen.tasks.items()
        if ended and ended.code
    )
    if not crashes:
        return None
    at, task, code, reason, cause = crashes[0]
    told = [each for each in crashes if each[3] and each[0] - at < _AT_ONCE]
    if told and code > 0 and not (reason or cause):
        # A task that fails closes its sockets before it ends, so the one that tells why was just before.
        at, (_, task, code, reason, cause) = math.nextafter(at, -math.inf), told[0]
    host = rules.hosts_of_tasks[task]
    if cause:
        return Fault(cause, at, host=host)
    how = ending_in_words(code) + (f": {reason}" if reason else "")
    return Fault(f"{task} on {host} {how}", at, task, host, code)
