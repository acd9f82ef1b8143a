"""One schedule: a spell of trouble, and then a stream of short runs until all earlier ones have ended."""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from _tfherd_shared import placement
from _tfherd_shared.claims import Claims
from _tfherd_shared.placement import Demand
from launcher._keeper.machine import Exit
from tests.schedules import checks, jobs
from tests.schedules.keepers import RESTARTS, Keeper, Run
from tests.schedules.machines import Machine

_SECONDS_OF_TROUBLE = 40
_LONGEST_RUN = 10
_LONGEST_PAUSE = 40  # with nothing running: a stranger's calm, the back-off after a fault, and slow calls


class World:
    def __init__(self, seed: int) -> None:
        self.random = Random(seed)
        self.now = 0.0
        self.hosts = jobs.hosts(self.random)
        self.machines = {host.machine: Machine(host.gpus) for host in self.hosts}
        self.keepers: list[Keeper] = []
        self.plain_deploys: dict[str, dict[object, Claims]] = defaultdict(dict)  # by machine
        self.checks = checks.Checks(self)
        self.counts: Counter[str] = Counter()
        self.story: list[tuple[float, str]] = []
        self._due: list[tuple[float, int, Iterator[float]]] = []
        self._numbers = itertools.count()

    def play(self) -> "World":
        kinds = {self._arrive: (3, 7), self._stranger: (0, 4), self._deploy: (0, 2), self._trouble: (0, 5)}
        for kind, (least, most) in kinds.items():
            for _ in range(self.random.randint(least, most)):
                self._start(kind(), self.random.uniform(0, _SECONDS_OF_TROUBLE * 0.6))
        self._start(self._judge(), _SECONDS_OF_TROUBLE)
        while self._due:
            self.now, _, process = heapq.heappop(self._due)
            if (pause := next(process, None)) is not None:
                self._start(process, pause)
        return self

    def note(self, kind: str, told: str = "") -> None:
        self.counts[kind] += 1
        if told:
            self.story.append((self.now, told))

    def _start(self, process: Iterator[float], pause: float = 0) -> None:
        heapq.heappush(self._due, (self.now + pause, next(self._numbers), process))

    def _arrive(self) -> Iterator[float]:
        random = self.random
        kind = random.choice(["fixed layouts"] * 3 + ["runs of any N hosts"] * 3 + ["sweeps"])
        demand = jobs.demand(random, self.hosts, is_fixed=kind == "fixed layouts")
        resumes = kind == "runs of any N hosts" and random.random() < 0.3
        chief = random.choice(demand.candidates).host if resumes else None
        count = random.randint(2, 5) if kind == "sweeps" else 1
        runs = [Run(random.uniform(1, _LONGEST_RUN), chief) for _ in range(count)]
        if keeper := self._submit(kind, demand, runs):
            yield from keeper.life()

    def _submit(self, kind: str, demand: Demand, runs: list[Run]) -> Keeper | None:
        up = [each.host for each in demand.candidates if self.machines[each.machine].is_up]
        if not placement.could_fit(demand, up, runs[0].chief):
            self.note("jobs that could never fit")
            return None
        keeper = Keeper(self, demand, runs, clock_error=self.random.choice((0, 0, 0, -3600, 3600)))
        self.keepers.append(keeper)
        self.note(kind, f"{keeper.name} arrives, {len(runs)} of {demand}, with its chief on {runs[0].chief}")
        return keeper

    def _stranger(self) -> Iterator[float]:
        """It takes a GPU that looks idle, which a run that is starting has not loaded yet."""
        name, machine = self.random.choice([*self.machines.items()])
        starting = {
            gpu: run
            for keeper, run in self._placed()
            for task in run.tasks
            for gpu in task.gpus
            if keeper.candidates[task.host].machine == name and self.now - run.state.placed_at < 3
        }
        idle = {*machine.gpus} - machine.strangers - (machine.claims.gpus - {*starting})
        if not idle:
            return
        gpu = self.random.choice(sorted(idle))
        if gpu in starting:
            starting[gpu].has_lost_a_gpu = True
        machine.strangers.add(gpu)
        self.note("strangers", f"A stranger takes GPU {gpu} of {name}")
        yield self.random.uniform(0.5, _SECONDS_OF_TROUBLE * 0.4)
        machine.strangers.remove(gpu)
        self.story.append((self.now, f"The stranger leaves GPU {gpu} of {name}"))

    def _deploy(self) -> Iterator[float]:
        """Without --wait."""
        host = self.random.choice(self.hosts)
        machine, count, owner = self.machines[host.machine], self.random.randint(1, 2), object()
        free = [gpu for gpu in host.gpus if gpu not in machine.strangers | machine.claims.gpus]
        gpus = frozenset(placement.uncalled(free, machine.claims.wishes)[:count])
        if len(gpus) < count:
            self.note("plain deploys refused")
            return
        what = ("A plain deploy takes", sorted(gpus), "on", host.host)
        self.checks.take(host, gpus, 0, machine.strangers, None, what)
        self.note("plain deploys", " ".join(map(str, what)))
        machine.claimed_at |= dict.fromkeys(gpus, self.now)
        self.plain_deploys[host.machine][owner] = Claims(gpus=gpus)
        machine.write(owner, Claims(gpus=gpus))
        yield self.random.uniform(1, _LONGEST_RUN)
        del self.plain_deploys[host.machine][owner]
        machine.held_until |= dict.fromkeys(gpus, self.now)
        machine.write(owner, Claims())

    def _trouble(self) -> Iterator[float]:
        yield self.random.uniform(0, _SECONDS_OF_TROUBLE * 0.4)
        random, kind = self.random, self.random.choices(["crash", "stop", "kill", "down"], [6, 3, 1, 1])[0]
        keepers = [keeper for keeper in self.keepers if not keeper.has_ended]
        running = [(keeper, run) for keeper, run in self._placed() if run.state.phase == "running"]
        if kind == "crash" and running:
            keeper, run = random.choice(running)
            run.exits[random.choice(run.tasks).name] = Exit(1, self.now)
            run.faults += 1
            self.note("crashes", f"A task of {keeper.name} crashes")
        elif kind == "stop" and keepers:
            (keeper := random.choice(keepers)).is_stopped = True
            self.note("stops", f"{keeper.name} is stopped")
        elif kind == "kill" and keepers:
            (keeper := random.choice(keepers)).is_killed = True
            self.note("keepers killed", f"The keeper of {keeper.name} is killed")
        elif kind == "down":
            self.machines[name := random.choice([*self.machines])].is_up = False
            self.note("hosts lost", f"{name} goes down")

    def _placed(self) -> list[tuple[Keeper, Run]]:
        return [(keeper, run) for keeper in self.keepers for run in keeper.runs if run.tasks]

    def _judge(self) -> Iterator[float]:
        """Later runs never stop coming, and each fits into any gap. The earlier ones must end even so."""
        earlier, later = list(self.keepers), list[Keeper]()
        attempts = sum(len(keeper.runs) for keeper in earlier) + RESTARTS
        deadline, busy_at = self.now + attempts * 3 * _LONGEST_RUN, self.now
        crowd = self.random.choice((0, 3, 5))
        while left := [keeper.name for keeper in earlier if not keeper.has_ended]:
            later = [keeper for keeper in later if not keeper.has_ended]
            if len(later) < crowd:
                host = replace(self.random.choice(self.hosts), shares_gpus=self.random.random() < 0.05)
                runs = [Run(self.random.uniform(_LONGEST_RUN / 2, _LONGEST_RUN))]
                if keeper := self._submit("later runs", Demand([host], 1, 1), runs):
                    later.append(keeper)
                    self._start(keeper.life())
            busy_at = self.now if self._placed() else busy_at
            is_stuck, is_late = self.now - busy_at > _LONGEST_PAUSE, self.now > deadline
            self.checks.expect(checks.DEADLOCK, not is_stuck, *left, "wait, and nothing runs")
            self.checks.expect(checks.STARVATION, is_stuck or not is_late, *left, "have not ended")
            if is_stuck or is_late:
                break
            yield 1
        self._due.clear()
