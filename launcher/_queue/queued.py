"""The keeper's loop for a run that is placed anew before each attempt."""

import logging
import math
import time
from contextlib import suppress
from dataclasses import replace
from typing import cast

from _tfherd_shared import placement, task_values
from _tfherd_shared.files import write_json
from _tfherd_shared.records import CHIEF, Document, HostPlan, Launch, PlannedTask, RunRecord
from _tfherd_shared.standing import chief_among
from launcher._keeper import loop, machine, saved_state
from launcher._keeper.machine import Fault, Seen, State
from launcher._keeper.record_file import RecordFile
from launcher._keeper.remote import Failed, NoAnswer
from launcher._queue.remote_disk import RemoteDisk
from launcher._queue.scheduler import Grant, Request, Scheduler
from launcher._store import history, own_file
from launcher._store.run_folder import RunFolder

_SECONDS_BETWEEN_DISK_LOOKS = (2.0, 4.0)  # more as the run gets older
_SECONDS_BETWEEN_TRIES = 1.0  # unless an offer changes
_SECONDS_BETWEEN_GPU_LOOKS = 4.0
_SECONDS_OF_GPU_LOOKS = 60.0
_MOST_TIMES_TO_GIVE_WAY = 3  # without a crash; what seems a stranger may be the script's own doing


class QueuedKeeper(loop.Keeper):
    def __init__(
        self, run: RunFolder, plan: HostPlan, launch: Launch, scheduler: Scheduler, chief: str | None
    ) -> None:
        """`chief` is the host that has the run's record, if any has."""
        self._name, self._scheduler = plan["name"], scheduler
        self._chiefs_disk = RemoteDisk(self._name)
        self._set_up(run, plan, launch, self._chiefs_disk, logging.getLogger(self._name))
        self._reach({})
        self._demand = placement.Demand.of(plan["queue"]["demand"])
        outlives_hosts = bool(self._demand.min_workers) or plan["queue"]["resumes_after_reboot"]
        self._rules = replace(self._rules, queues=True, outlives_hosts=outlives_hosts)
        self._queued_at, self._has_started = loop._now(), False
        self._request = Request(chief)
        self._looked_at = self._gpus_seen_at = -math.inf
        self._step_when_placed = 0
        self._has_finished = False  # under an earlier keeper, which never heard of it
        self._last_taken = ""
        self._number = 0  # of its claims, while it has any
        self._has_room_since: float | None = None
        if self._taken_over:
            self._take_over_placement(self._taken_over.placement)
        if not self._number:
            scheduler.ask(self._name, self._request)

    def _placement(self) -> Document:
        return {
            "number": self._number,
            "tasks": self._plan["tasks"],
            "chief": self._chiefs_disk.host and self._chiefs_disk.host.name,
            "bound_to": self._request.chief,
            "queued_at": self._queued_at,
            "has_finished": self._has_finished,
            "launch": {key: value for key, value in self._launch.items() if key in history.OF_A_LAUNCH},
        }

    def _take_over_placement(self, saved: Document) -> None:
        hosts, tasks = self._scheduler.hosts, saved["tasks"]
        self._number, self._queued_at, self._has_started = saved["number"], saved["queued_at"], bool(tasks)
        self._request = Request(saved["bound_to"], tuple(task["host"] for task in tasks))
        self._has_finished = saved["has_finished"]
        self._launch = self._launch | cast(Launch, saved["launch"])
        self._chiefs_disk.move_to(hosts.get(saved["chief"]))
        if tasks:
            self._plan = _placed(self._plan, tasks)
        if self._number:
            self._scheduler.take_over(self._name, Grant(self._number, tasks))
            self._reach({task["host"]: hosts[task["host"]].supervisor(self._name) for task in tasks})

    def _began_at(self) -> float:
        return self._rules.began_at if self._has_started else self._queued_at

    def _room_since(self) -> float | None:
        if not (self._demand.min_workers and self._scheduler.has_room_to_grow(self._name)):
            self._has_room_since = None
        elif self._has_room_since is None:
            self._has_room_since = loop._now()
            self._log.info("there is room for more of its tasks, which it adds at the next checkpoint")
        return self._has_room_since

    def _opening(self) -> Document:
        """What the hosts need besides the plan, to make the run's folder ready."""
        return {}

    def _is_stopped(self) -> bool:
        return self._run.stop_request.exists()

    def _begin(self) -> State:
        return self._take_over(self._taken_over) if self._taken_over else State("queued", loop._now())

    def _begin_again(self, state: State) -> None:
        super()._begin_again(state)
        earlier = tuple(self._hosts)
        self._reach({})
        self._queue(earlier)

    def _queue(self, earlier: tuple[str, ...] = ()) -> None:
        host, self._number = self._chiefs_disk.host, 0
        self._request = Request(host.name if host and self._chiefs_disk.has_results() else None, earlier)
        self._scheduler.ask(self._name, self._request)

    def _pause(self, state: State) -> None:
        if state.phase == "queued":
            self._scheduler.await_news(_SECONDS_BETWEEN_TRIES)
        else:
            super()._pause(state)

    def _let_go(self) -> None:
        """The hosts' supervisords are the scheduler's."""

    def _end(self, state: State, seen: Seen) -> None:
        if self._has_finished:
            state = replace(state, outcome="succeeded", fault=None)
        self.last_state = state
        self._scheduler.withdraw(self._name)
        self._chiefs_disk.insist()
        with suppress(OSError):  # the chief's host may be what was lost
            super()._end(state, seen)
        self._chiefs_disk.close()

    def _look(self, state: State) -> Seen:
        if state.phase != "queued":
            seen = super()._look(state)
            seen = replace(seen, stop_requested=seen.stop_requested or self._is_stopped())
            return replace(seen, taken=self._taken(state, seen))
        self._look_at_the_disk()
        if not self._has_started:  # the timeout does not count the wait
            self._rules = replace(self._rules, began_at=loop._now())
        if self._stop_requested or self._is_stopped():
            return Seen(loop._now(), {}, stop_requested=True)
        grant = self._scheduler.take(self._name)
        is_placed = bool(grant and self._open(grant))
        blame = None if is_placed else self._scheduler.why_it_cannot_fit(self._request.chief)
        fault = Fault(blame[1], loop._now(), host=blame[0]) if blame else None
        return Seen(loop._now(), {}, stop_requested=self._has_finished, is_placed=is_placed, cannot_fit=fault)

    def _look_at_the_disk(self, is_last: bool = False) -> None:
        least, most = _SECONDS_BETWEEN_DISK_LOOKS
        age = loop._now() - self._rules.began_at
        if is_last or loop._now() - self._looked_at >= min(most, max(least, age / 10)):
            self._looked_at = loop._now()
            super()._look_at_the_disk(is_last)

    def _open(self, grant: Grant) -> bool:
        """Have the hosts write the launch scripts. If one cannot, the run is queued again."""
        plan, chief = _placed(self._plan, grant.tasks), chief_among(grant.tasks)
        if self._chiefs_disk.host is not self._scheduler.hosts[chief]:
            self._chiefs_disk.move_to(None)  # first, since hosts may share a home
        hosts = {
            task["host"]: self._scheduler.hosts[task["host"]].supervisor(self._name) for task in grant.tasks
        }
        for host in sorted(hosts, key=lambda host: host != chief):
            try:
                opened = hosts[host].call("open", grant.number, plan, self._opening())
            except NoAnswer as error:
                opened = None
                if isinstance(error, Failed):
                    self._scheduler.leave_out(host, str(error))
            if not opened:
                self._scheduler.ask(self._name, self._request)
                return False
            if host == chief:
                self._chiefs_disk.move_to(self._scheduler.hosts[chief])
                self._launch, self._has_finished = opened["launch"], opened["has_finished"]
        earlier = {task["host"] for task in self._plan["tasks"]}
        for host in sorted(earlier - {*hosts, *self._scheduler.absent_hosts()}):
            with suppress(NoAnswer):
                self._scheduler.hosts[host].supervisor(self._name).call("vacate")
        if self._has_started:  # again, since the chief's host may have been away until now
            self._ready_the_disk()
        else:
            self._disk.undo_cut_saves()
        self._plan, self._number = plan, grant.number
        self._has_started, self._gpus_seen_at = True, loop._now()
        self._reach(hosts)
        self._looked_at = -math.inf
        self._look_at_the_disk()
        self._step_when_placed = self._progress.get("global_step", 0)
        self._log.info("placed: %s", ", ".join(map(_in_words, grant.tasks)))
        return True

    def _taken(self, state: State, seen: Seen) -> str | None:
        if state.gives_way:
            return self._last_taken
        if machine.may_have_lost_a_gpu(self._rules, state, seen):
            deadline = loop._now() + placement.LAG_SECONDS
            while (taken := self._ask_for_gpus("busy")) and loop._now() < deadline:
                time.sleep(1)
            return taken
        is_starting_up = (
            state.phase in ("starting", "running")
            and seen.now - state.placed_at < _SECONDS_OF_GPU_LOOKS
            and self._progress.get("global_step", 0) == self._step_when_placed
        )
        is_due = seen.now - self._gpus_seen_at > _SECONDS_BETWEEN_GPU_LOOKS
        if not (is_starting_up and is_due and state.requeues < _MOST_TIMES_TO_GIVE_WAY):
            return None
        self._gpus_seen_at = seen.now
        self._last_taken = self._ask_for_gpus("intruded")
        return self._last_taken

    def _ask_for_gpus(self, which: str) -> str:
        found = []
        for host, supervisor in self._hosts.items():
            if gpus := [gpu for task in self._plan["tasks"] if task["host"] == host for gpu in task["gpus"]]:
                with suppress(NoAnswer):
                    found += [f"GPU {gpu} of {host}" for gpu in supervisor.call(which, gpus)]
        return " and ".join(found)

    def _compose(self, state: State, seen: Seen) -> RunRecord:
        document, host = super()._compose(state, seen), self._chiefs_disk.host
        is_queued = state.phase == "queued"
        if self._demand.min_workers:
            document["workers_wanted"] = self._demand.all_workers
        return document | {
            "absent_hosts": self._scheduler.absent_hosts(),
            "started_at": document["started_at"] if self._has_started else round(self._queued_at, 3),
            "keeper": self._run.host,
            "chief": host.name if host else None,
            "queued_at": round(self._queued_at, 3),
            "waiting": self._scheduler.waiting(self._request.chief) if is_queued else None,
        }


class SingleRun(QueuedKeeper):
    """A run that is no sweep."""

    def __init__(self, run: RunFolder) -> None:
        plan, launch = run.plan(), run.launch()
        scheduler = Scheduler(plan, run.host, launch["secret"], saved_state.starts(run) - 1)
        super().__init__(run, plan, launch, scheduler, plan["queue"]["chief"])
        self._own_copy = RecordFile(own_file(run.root, "keeper.json"))

    def _begin(self) -> State:
        if not self._taken_over:
            write_json(self._run.root / "inputs.json", self._plan["inputs"])  # for a deploy to attach by
        self._scheduler.start()
        if not self._taken_over and (chief := self._request.chief):
            self._chiefs_disk.move_to(self._scheduler.hosts[chief])
            self._queue((chief,))
        return super()._begin()

    def _end(self, state: State, seen: Seen) -> None:
        super()._end(state, seen)
        self._scheduler.close()

    def _compose(self, state: State, seen: Seen) -> RunRecord:
        document = super()._compose(state, seen)
        if state.phase == "ended" and self._chiefs_disk.host:
            document["has_results"] = self._chiefs_disk.has_results()
        return document

    def _write(self, document: RunRecord) -> None:
        """The laptop follows our own copy, wherever the chief is."""
        try:
            super()._write(document)
        finally:
            self._own_copy.write(document)


def _placed(plan: HostPlan, tasks: list[PlannedTask]) -> HostPlan:
    values = task_values.of_tasks(tasks, "worker", False)[CHIEF]
    to_repeat = plan["to_repeat"] | {"ps_hosts": values["ps_hosts"], "worker_hosts": values["worker_hosts"]}
    return plan | {"tasks": tasks, "to_repeat": to_repeat}


def _in_words(task: PlannedTask) -> str:
    gpus = f" (GPU {','.join(map(str, task['gpus']))})" if task["gpus"] else ""
    return f"{task['name']} on {task['host']}{gpus}"
