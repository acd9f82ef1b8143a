"""A keeper's dealings with its hosts. Each `yield` is a pause of so many seconds, in which others act."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from _tfherd_shared import placement
from _tfherd_shared.claims import Claims, Wish, next_ticket
from _tfherd_shared.placement import Candidate, Demand, Placed
from launcher._keeper import machine as rules
from launcher._keeper.machine import Exit, Fault, Rules, Seen, State
from tests.schedules.machines import Watcher

if TYPE_CHECKING:
    from tests.schedules.world import World

RESTARTS = 2


@dataclass(eq=False)
class Run:
    """A run or a trial."""

    seconds: float  # of one attempt
    chief: str | None = None
    state: State = field(default_factory=lambda: State("queued", 0))
    tasks: list[Placed] = field(default_factory=list)
    exits: dict[str, Exit | None] = field(default_factory=dict)
    held: dict[str, Claims] = field(default_factory=dict)  # by host
    faults: int = 0
    has_lost_a_gpu: bool = False

    @property
    def waits(self) -> bool:
        return self.state.phase == "queued"


class Keeper:
    def __init__(self, world: "World", demand: Demand, runs: list[Run], clock_error: float = 0) -> None:
        self.world, self.demand, self.runs = world, demand, runs
        self.name = f"run{len(world.keepers)}"
        self.candidates = {each.host: each for each in demand.candidates}
        machines = {each.machine: world.machines[each.machine] for each in demand.candidates}
        self.watchers = {
            host: Watcher(machines[each.machine], world.random.uniform)
            for host, each in self.candidates.items()
        }
        waiting = [wish for each in machines.values() for wish in each.claims.wishes]
        self.ticket = next_ticket(1e6 + world.now + clock_error, waiting, self.name)
        self.found_waiting = {wish.ticket for wish in waiting}
        self.wishing: dict[str, list[Run]] = {}  # by host: those for which it has been told to wait
        self.is_stopped = self.is_killed = self.has_ended = False

    def life(self) -> Iterator[float]:
        for host in self.world.random.sample(self.up, len(self.up)):
            self._publish(host)
            yield self._latency()
        while not self.is_killed and any(run.state.phase != "ended" for run in self.runs):
            yield from self._place()
            for run in self.runs:
                if not (run.waits and not self.is_stopped and self._could_fit(run)):
                    yield from self._advance(run)
            yield self.world.random.uniform(0.5, 2)
        self.wishing.clear()
        for run in self.runs:
            run.state = replace(run.state, phase="ended")
            yield from self._release(run)
        self.has_ended = True

    @property
    def up(self) -> list[str]:
        return [host for host, watcher in self.watchers.items() if watcher.machine.is_up]

    def _could_fit(self, run: Run) -> bool:
        up = self.up
        return len(up) == len(self.watchers) or placement.could_fit(self.demand, up, run.chief)

    def _latency(self) -> float:
        """Of one call. Some are long, so that offers go stale."""
        return self.world.random.choice((0.01, 0.01, 0.1, 0.7))

    def _publish(self, host: str) -> None:
        candidate = self.candidates[host]
        self.wishing[host] = waiting = [run for run in self.runs if run.waits]
        most = sum(placement.most_wanted(self.demand, candidate, run.chief) for run in waiting)
        wish = Claims(wishes=(Wish(self.ticket, most, tuple(candidate.gpus), host),) * bool(waiting))
        held = sum((run.held[host] for run in self.runs if host in run.held), wish)
        self.watchers[host].machine.write((self, host), held)

    def _place(self) -> Iterator[float]:
        waiting = [run for run in self.runs if run.waits]
        offers: dict[str, list[int]] = {}
        for host in self.up if waiting else ():
            self.watchers[host].look(self.world.now)
            offers[host] = self._offer(self.candidates[host])
            yield self._latency()
        for run in waiting:
            tasks = placement.place(self.demand, offers, run.chief)
            if not tasks:
                continue
            self.world.checks.placement(self, run, tasks)
            offers = placement.without(self.demand, offers, tasks)
            if (yield from self._claim(run, tasks)):
                run.tasks = tasks
                self.world.note("placements", f"{self.name} is placed: {tasks}")
                yield from self._advance(run, is_placed=True)
            else:
                self.world.note("stale offers", f"{self.name} is refused {tasks}")
                yield from self._release(run)

    def _offer(self, candidate: Candidate) -> list[int]:
        return self.watchers[candidate.host].offer(self.world.now, candidate, self.ticket)

    def _claim(self, run: Run, tasks: list[Placed]) -> Generator[float, None, bool]:
        workers = [task for task in tasks if task.name.startswith("worker")]
        for host in sorted({task.host for task in workers}):
            there = [task for task in workers if task.host == host]
            gpus = frozenset(gpu for task in there for gpu in task.gpus)
            slots = tuple(host for task in there if not task.gpus)
            offered = self._offer(self.candidates[host]) if host in self.up else []
            if not gpus <= {*offered} or len(slots) > len(offered):
                return False
            self.world.checks.claim(self, self.candidates[host], gpus, len(slots))
            run.held[host] = Claims(gpus=gpus, slots=slots)
            self.watchers[host].machine.claimed_at |= dict.fromkeys(gpus, self.world.now)
            self._publish(host)
            yield self._latency()
        return True

    def _release(self, run: Run) -> Iterator[float]:
        now = self.world.now
        for task in run.tasks:
            loaded = self.watchers[task.host].machine.loaded_until
            loaded |= dict.fromkeys(task.gpus, now + self.world.random.choice((0, 0, 1, 2)))
        run.tasks, run.exits, run.has_lost_a_gpu = [], {}, False
        for host, watcher in self.watchers.items():
            if held := run.held.pop(host, None):
                watcher.machine.held_until |= dict.fromkeys(held.gpus, self.world.now)
            self._publish(host)
            if held:
                yield self._latency()

    def _advance(self, run: Run, is_placed: bool = False) -> Iterator[float]:
        """The keeper's own state machine decides."""
        before, commands = run.state, True
        while commands:
            hosts = {task.name: task.host for task in run.tasks}
            known = Rules(hosts, built_in=False, restarts=RESTARTS, began_at=0, queues=True)
            was = run.state.phase
            run.state, commands = rules.advance(known, run.state, self._seen(run, is_placed))
            for command in commands:
                is_start = isinstance(command, rules.Start)
                run.exits[command.task] = None if is_start else Exit(-15, self.world.now)
                if is_start:
                    self._spawn(run, command.task)
            commands = commands or (was == "queued" and run.state.phase == "starting")
        if run.state.requeues > before.requeues:
            self.world.note("GPUs lost at the start", f"{self.name} goes back to the queue")
        self.world.checks.restarts(self, run)
        if run.state.phase != before.phase and run.state.phase in ("queued", "waiting", "ended"):
            yield from self._release(run)
        elif is_placed:
            for host in self.candidates:
                self._publish(host)

    def _spawn(self, run: Run, name: str) -> None:
        task = next(task for task in run.tasks if task.name == name)
        self.watchers[task.host].machine.loaded_until |= dict.fromkeys(task.gpus, math.inf)
        if name == "worker-0":
            run.chief = task.host

    def _seen(self, run: Run, is_placed: bool) -> Seen:
        now, up = self.world.now, self.up
        lost = {task.host for task in run.tasks if task.host not in up}
        if lost and run.state.phase in ("starting", "running"):
            run.faults += 1
        if run.state.phase == "running" and not lost and now > run.state.placed_at + run.seconds:
            run.exits = {name: ended or Exit(0, now) for name, ended in run.exits.items()}
        cannot_fit = run.waits and not is_placed and not self._could_fit(run)
        return Seen(
            now,
            run.exits,
            heard_at=dict.fromkeys(lost, now),
            refusing=lost,
            stop_requested=self.is_stopped,
            is_placed=is_placed,
            cannot_fit=Fault("Too few hosts are left", now) if cannot_fit else None,
            taken="a GPU" if run.has_lost_a_gpu else "",
        )
