"""The keeper of a run. It looks, asks `machine` what to do, and does it.

It is on the chief's host, unless it places the run itself: launcher/_queue/ has that kind.
"""

import logging
import math
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace

from _tfherd_shared.records import Document, HostPlan, Launch, Progress, RunRecord
from launcher._keeper import machine, record
from launcher._keeper.chief_disk import ChiefDisk, Disk
from launcher._keeper.machine import Command, Exit, Restart, Rules, Seen, Start, State
from launcher._keeper.remote import NoAnswer, Refused, Supervisor, seen_from
from launcher._keeper.saved_state import Saved, SavedState
from launcher._store import history
from launcher._store.run_folder import RunFolder

log = logging.getLogger("keeper")

_SECONDS_BETWEEN_STARTS = 0.08  # long enough for a task to be under way before the next is spawned
_SECONDS_BETWEEN_SCANS = 2.0
_SECONDS_TO_SHUT_DOWN = 10.0
_SECONDS_BEFORE_STALL = 10.0  # from then on, hosts look for frozen tasks

# Unix time that a corrected clock cannot move.
_EPOCH = time.time() - time.monotonic()


def _now() -> float:
    return _EPOCH + time.monotonic()


class Keeper:
    _seconds_between_looks = 0.5

    def __init__(self, run: RunFolder) -> None:
        plan, launch = run.plan(), run.launch() | history.of_the_launch(run.root)
        endpoints = {host: seen_from(run.host, host, each) for host, each in plan["supervisors"].items()}
        self._set_up(run, plan, launch, ChiefDisk(run, endpoints), log)
        self._reach({host: Supervisor(each, launch["secret"]) for host, each in endpoints.items()})

    def _set_up(
        self, run: RunFolder, plan: HostPlan, launch: Launch, disk: Disk, log: logging.Logger
    ) -> None:
        self._run, self._plan, self._launch, self._disk, self._log = run, plan, launch, disk, log
        self._rules = Rules({}, began_at=_now(), **plan["rules"])
        self._pool = ThreadPoolExecutor(32)
        self._frozen: set[str] = set()
        self._logged_as_silent: set[str] = set()  # or each try to signal them would add a line
        self._tasks: dict[str, Exit | None] = {}
        self._started_at: dict[str, float] = {}
        self._recorded: RunRecord = {}
        self._progress: Progress = {}
        self._curve: list[tuple[int, float]] = []
        self._stop_requested = False
        self._scanned_at = -math.inf
        self._progress_at = self._copied_at = self._saved_at = self._last_copy = 0.0
        self._last_write: float | None = None
        self._last_save: float | None = None
        self._watches_writes = False  # even with no stall_timeout
        self._saved_state = SavedState(run, plan["name"])
        self._taken_over = self._saved_state.read()

    def _reach(self, hosts: dict[str, Supervisor]) -> None:
        """Those of the plan's tasks."""
        self._hosts = hosts
        self._heard_at = dict.fromkeys(hosts, _now())
        self._refused_at: dict[str, float] = {}
        self._reported_at: dict[str, float] = {}
        hosts_of_tasks = {task["name"]: task["host"] for task in self._plan["tasks"]}
        self._rules = replace(self._rules, hosts_of_tasks=hosts_of_tasks)

    def keep(self) -> None:
        state = self._begin()
        self._save(state)
        seen = Seen(_now(), dict(self._tasks))
        while state.phase != "ended":
            seen = self._look(state)
            before = state
            state, commands = machine.advance(self._rules, state, seen)
            if (state.phase, state.restarts) != (before.phase, before.restarts):
                self._log.info("%s%s", state.phase, f": {state.fault.cause}" if state.fault else "")
            if state.earned != before.earned:
                self._log.info("steady progress has earned a restart back: one more is allowed")
            if state.attempt != before.attempt:
                self._tasks.clear()
                self._started_at.clear()
                self._begin_again(state)
                self._save(state)
            elif state.phase != "ended":
                if state.phase != before.phase:  # first, or the next keeper takes our signals for crashes
                    self._save(state)
                for command in commands:
                    self._carry_out(command, state)
                self._save(state)
                with suppress(OSError):  # a full disk must not end the supervision
                    self._record(state, seen)
                self._pause(state)
        self._save(state)  # or the next keeper would blame the hosts that this one has let go
        self._end(state, seen)

    def _begin(self) -> State:
        if self._taken_over:
            return self._take_over(self._taken_over)
        state = State("starting", _now())
        self._look_at_the_disk()
        self._record(state, Seen(_now(), {}))
        self._disk.undo_cut_saves()
        return state

    def _take_over(self, saved: Saved) -> State:
        self._log.info("taking over from an earlier keeper: %s", saved.state.phase)
        self._rules = replace(self._rules, began_at=saved.began_at)
        self._tasks, self._started_at, self._progress_at = dict(saved.tasks), dict(saved.started_at), _now()
        return replace(saved.state, since=min(saved.state.since, _now()))  # a reboot may set the clock back

    def _save(self, state: State) -> None:
        tasks, started_at = dict(self._tasks), dict(self._started_at)
        self._saved_state.write(Saved(state, self._began_at(), started_at, tasks, self._placement()))

    def _began_at(self) -> float:
        return self._rules.began_at

    def _placement(self) -> Document:
        return {}

    def _begin_again(self, state: State) -> None:
        self._ready_the_disk()

    def _ready_the_disk(self) -> None:
        self._disk.undo_cut_saves()
        with suppress(OSError):
            launch = self._disk.note_the_model()
            if launch["id"] != self._launch["id"]:
                self._launch, self._curve = launch, []
                self._log.info(
                    "the model folder was lost, so the run goes on under the new id %s", launch["id"]
                )

    def _pause(self, state: State) -> None:
        time.sleep(self._seconds_between_looks if state.phase == "running" else _SECONDS_BETWEEN_STARTS)

    def _end(self, state: State, seen: Seen) -> None:
        self._disk.undo_cut_saves()
        self._look_at_the_disk(is_last=True)
        self._disk.finish_the_spare(self._compose(state, seen))
        self._let_go()
        self._record(state, seen)
        self._pool.shutdown()

    def _let_go(self) -> None:
        """Others first, so that a final run.json means that nothing is left there. Ours ends when we do."""
        list(
            self._pool.map(shut_down, [each for host, each in self._hosts.items() if host != self._run.host])
        )

    def _look(self, state: State) -> Seen:
        self._watches_writes = bool(state.spent or self._room_since())
        self._look_at_the_disk()
        self._frozen.clear()
        limit = self._rules.stall_timeout or math.inf
        is_stalling = _now() - self._progress_at > limit - _SECONDS_BEFORE_STALL
        each = self._pool.map if len(self._hosts) > 1 else map
        list(each(lambda host: self._ask(host, state.attempt, is_stalling), self._hosts))
        return Seen(
            _now(),
            dict(self._tasks),
            {self._run.host: _now()} | self._heard_at,
            self._progress_at,
            self._stop_requested,
            [host for host, since in self._refused_at.items() if _now() - since > machine.HOST_REFUSAL],
            sorted(self._frozen),
            self._copied_at,
            step=self._progress.get("global_step", 0),
            saved_at=self._saved_at,
            room_since=self._room_since(),
            unheard=self._hosts.keys() - self._reported_at.keys(),
        )

    def _room_since(self) -> float | None:
        return None

    def _look_at_the_disk(self, is_last: bool = False) -> None:
        """Any write by the chief is progress, so a long validation or a growing checkpoint is no stall."""
        is_due = _now() - self._scanned_at >= _SECONDS_BETWEEN_SCANS
        scans = is_due and bool(self._rules.stall_timeout or self._watches_writes)
        with suppress(OSError):
            sight = self._disk.look(scans, is_last, len(self._curve))
            self._progress, self._stop_requested = sight["progress"], sight["stop_requested"]
            self._curve += [(step, value) for step, value in sight["curve"]]
            if scans:
                if self._last_write not in (None, sight["written_at"]):
                    self._progress_at = _now()
                if sight["saved_at"] is not None:
                    self._saved_at = (
                        self._saved_at if self._last_save in (None, sight["saved_at"]) else _now()
                    )
                    self._last_save = sight["saved_at"]
                self._last_write, self._scanned_at = sight["written_at"], _now()
            if sight["copied_at"] != self._last_copy:
                self._last_copy, self._copied_at = sight["copied_at"], _now()

    def _ask(self, host: str, attempt: int, is_stalling: bool) -> None:
        own = [task for task, its_host in self._rules.hosts_of_tasks.items() if its_host == host]
        running = [task for task in own if task in self._tasks and self._tasks[task] is None]
        try:
            report = self._hosts[host].call("report", attempt, is_stalling, running)
        except NoAnswer as error:
            if isinstance(error, Refused):
                self._refused_at.setdefault(host, _now())
            else:
                self._refused_at.pop(host, None)
            return
        self._refused_at.pop(host, None)
        self._logged_as_silent.discard(host)
        reported_at = self._reported_at.get(host)
        self._heard_at[host] = self._reported_at[host] = now = _now()
        for task, found in report.items():
            if found.get("frozen"):
                self._frozen.add(task)
            if found.get("asks"):
                self._disk.send_checkpoints_to(host)
            if "code" not in found:
                self._tasks.setdefault(task, None)
            elif self._tasks.get(task) is None:
                # If the host cannot tell when, it was as early as can be, so that no effect passes for it.
                earliest = reported_at or self._started_at.get(task, now)
                at = now - found["age"] if "age" in found else earliest
                self._tasks[task] = Exit(found["code"], at, *found["diagnosis"])

    def _carry_out(self, command: Command, state: State) -> None:
        host = self._rules.hosts_of_tasks[command.task]
        if host != self._run.host and _now() - self._heard_at[host] > machine.HOST_SILENCE:
            return  # it would only cost time; its tasks are killed when it is heard again
        try:
            if isinstance(command, Start):
                self._started_at[command.task] = round(_now(), 3)
                self._hosts[host].call("start", command.task, state.attempt)
                self._log.info("started %s on %s", command.task, host)
            elif isinstance(command, Restart):
                self._started_at[command.task], self._tasks[command.task] = round(_now(), 3), None
                self._hosts[host].call("restart", command.task)
                self._log.info("restarted %s on %s", command.task, host)
            else:
                self._hosts[host].call("signal", command.task, int(command.number))
                self._log.info("sent signal %d to %s on %s", command.number, command.task, host)
        except NoAnswer as error:
            if host not in self._logged_as_silent:
                self._log.info("%s did not answer (%s)", host, error)
            self._logged_as_silent.add(host)

    def _compose(self, state: State, seen: Seen) -> RunRecord:
        return record.compose(
            self._plan, self._launch, self._rules.began_at, state, seen, self._started_at, self._progress
        )

    def _record(self, state: State, seen: Seen) -> None:
        document = self._compose(state, seen)
        if document != self._recorded:
            self._write(document)
            self._recorded = document

    def _write(self, document: RunRecord) -> None:
        self._disk.write(document)


def shut_down(supervisor: Supervisor) -> None:
    deadline = _now() + _SECONDS_TO_SHUT_DOWN
    with suppress(NoAnswer):
        while _now() < deadline:
            supervisor.call("shutdown")
            time.sleep(0.1)
