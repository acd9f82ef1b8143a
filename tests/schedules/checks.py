"""The promises, judged from what is true in the world, and without the code that is under test."""

from collections.abc import Collection
from typing import TYPE_CHECKING

from _tfherd_shared.placement import Candidate, Demand, Placed
from tests.schedules.keepers import Keeper, Run

if TYPE_CHECKING:
    from tests.schedules.world import World

ONCE = "no GPU or slot is given twice"
WHOLE = "a run gets all that it asked for, or nothing"
ORDER = "a later run takes nothing that an earlier one can use"
CALM = "a GPU that a stranger has left stays idle first"
RESTARTS = "losing a GPU at the start costs no restart"
DEADLOCK = "nothing deadlocks"
STARVATION = "no run starves"

_LEAST_CALM_SECONDS = 3


class Checks:
    def __init__(self, world: "World") -> None:
        self._world = world
        self.broken: dict[str, str] = {}  # how each promise was first broken

    def expect(self, promise: str, holds: object, *what: object) -> None:
        if not holds:
            self.broken.setdefault(promise, f"at {self._world.now:.2f} s: {' '.join(map(str, what))}")

    def placement(self, keeper: Keeper, run: Run, tasks: list[Placed]) -> None:
        demand = keeper.demand
        workers = [task for task in tasks if task.name.startswith("worker")]
        fixed = [each.host for each in demand.candidates for _ in range(each.workers)]
        hosts = [task.host for task in workers]
        is_whole = [
            len(hosts) == demand.workers if demand.workers else hosts == fixed,
            run.chief in (None, hosts[0]),
            len(tasks) > len(workers) or not (demand.ps or demand.needs_ps),
            not run.held,
        ]
        for task in workers:
            allowed = keeper.candidates[task.host].gpus
            is_whole.append(len({*task.gpus} & {*allowed}) == (demand.gpus_per_worker if allowed else 0))
        self.expect(WHOLE, all(is_whole), keeper.name, tasks)
        gpus = [(keeper.candidates[task.host].machine, gpu) for task in workers for gpu in task.gpus]
        self.expect(ONCE, len(gpus) == len({*gpus}), keeper.name, tasks)

    def claim(self, keeper: Keeper, host: Candidate, gpus: frozenset[int], slots: int) -> None:
        what = (keeper.name, "claims", sorted(gpus) or f"{slots} slots", "on", host.host)
        watcher = keeper.watchers[host.host]
        self.take(host, gpus, slots, watcher.strangers_at_the_look, keeper, what)
        machine = watcher.machine
        for gpu in () if host.shares_gpus else gpus:
            self.expect(CALM, gpu not in watcher.strangers_at_the_look, *what)
            seen_at = watcher.saw_a_stranger_at.get(gpu, -1)
            if seen_at > machine.claimed_at.get(gpu, -1):
                self._world.note("starts after a stranger")
                self.expect(CALM, self._world.now - seen_at >= _LEAST_CALM_SECONDS, *what)

    def take(
        self,
        host: Candidate,
        gpus: frozenset[int],
        slots: int,
        strangers: Collection[int],
        keeper: Keeper | None,
        what: tuple[object, ...],
    ) -> None:
        """Without a `keeper` it is a plain deploy, which comes after all that wait."""
        there = [
            (other, each)
            for other in self._world.keepers
            if not other.has_ended
            for each in other.demand.candidates
            if each.machine == host.machine
        ]
        held = [run.held[each.host] for other, each in there for run in other.runs if each.host in run.held]
        held += self._world.plain_deploys[host.machine].values()
        held_gpus = {gpu for claims in held for gpu in claims.gpus}
        held_slots = sum(len(claims.slots) for claims in held)
        self.expect(ONCE, not gpus & held_gpus and (not slots or held_slots + slots <= host.slots), *what)
        for other, each in there:
            if keeper and not (other.ticket < keeper.ticket or other.ticket in keeper.found_waiting):
                continue
            waiting = [run for run in other.wishing.get(each.host, ()) if run.waits]
            needed = sum(_could_use(other.demand, each, run) for run in waiting)
            free = {*each.gpus} - held_gpus - {*(() if each.shares_gpus else strangers)}
            is_harmless = not free & gpus or len(free - gpus) >= needed
            if slots:
                is_harmless = not needed or each.slots - held_slots - slots >= needed
            self.expect(ORDER, is_harmless, *what, "before", other.name)
            if waiting:
                self._world.note("claims beside an earlier run that waits")

    def restarts(self, keeper: Keeper, run: Run) -> None:
        self.expect(RESTARTS, run.state.restarts <= run.faults, keeper.name, run.state)


def _could_use(demand: Demand, host: Candidate, run: Run) -> int:
    """Of that host's GPUs or slots, in any placement."""
    size = demand.gpus_per_worker if host.gpus else 1
    workers = host.workers or demand.workers
    if demand.workers and run.chief and run.chief != host.host:
        workers -= 1
    return max(count * size for count in range(workers + 1) if count * size <= (len(host.gpus) or host.slots))
