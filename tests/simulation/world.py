"""What one seed gives: some hosts, a job or two, and their faults."""

import logging
import multiprocessing
import time
from collections import Counter
from collections.abc import Iterator
from functools import partial
from random import Random
from typing import NamedTuple

from tests.simulation import stand_ins
from tests.simulation.checks import Checks
from tests.simulation.disk import Disk
from tests.simulation.faults import Faults
from tests.simulation.jobs import KINDS, Job
from tests.simulation.kernel import Kernel
from tests.simulation.machines import Machine
from tests.simulation.training import LONGEST_LOAD, Task

_SECONDS_TO_END = 2500  # after the last fault
_SHAPES = {
    "usual": 91,
    "long": 1,  # more faults than restarts, but far apart
    "timed": 7,  # a run with min_workers loses a host, and for a while has no other fault
    "loop": 1,  # it begins with a crash loop
}


class World:
    def __init__(self, seed: int, shape: str = "") -> None:
        self.random = random = Random(seed)
        self.counts: Counter[str] = Counter()
        self.story: list[tuple[float, str]] = []
        self.checks = Checks(self)
        self.kernel = Kernel(self.checks.error)
        shape = shape or random.choices([*_SHAPES], [*_SHAPES.values()])[0]
        self.is_long, self.is_timed = shape == "long", shape == "timed"
        self.crashes_always = shape == "loop"
        self.shares_a_home = random.random() < 0.1
        self.longest_load = random.choice((4, 4, LONGEST_LOAD))
        self.faults = Faults(self)
        self.tasks: dict[int, Task] = {}  # all that ever ran, by pid
        self.jobs: dict[str, Job] = {}
        self.machines: dict[str, Machine] = {}
        home = Disk(self.faults.at_a_step)
        for name in ("n1", "n2", "n3", "n4")[: random.choice((2, 2, 3, 3, 3, 4))]:
            disk = home if self.shares_a_home else Disk(self.faults.at_a_step)
            self.machines[name] = Machine(self, name, random.choice((0, 1, 1, 1, 2)), disk)

    def play(self, is_told: bool = False) -> "World":
        """`is_told` adds the keepers' logs to the story."""
        weights = (0, 1, 0) if self.is_timed else (1, 1, 0) if self.is_long else (3, 5, 2)
        kinds = self.random.choices(KINDS, weights)
        if not (self.is_long or self.is_timed) and self.random.random() < 0.2:
            kinds += self.random.choices(KINDS[1:], (3, 1))
        for name, kind in zip(("first", "second"), kinds, strict=False):
            self.jobs[name] = job = Job(self, name, kind)
            self.counts[kind] += 1
            self.tell(str(job))
            self.kernel.after(5 * (name == "second"), job.deploy)
        self.tell(
            f"GPUs: { ({name: each.gpus for name, each in self.machines.items()}) }, {self.shares_a_home=}"
        )
        self.kernel.after(10, self.faults.begin)
        self.kernel.after(20, self._judge)
        logging.root.handlers = [_Teller(self)]
        logging.root.setLevel(logging.INFO if is_told else logging.CRITICAL)
        self.kernel.run()
        logging.root.setLevel(logging.CRITICAL)
        self.kernel.close()
        return self

    def tell(self, text: str) -> None:
        self.story.append((self.kernel.now, text))

    def _judge(self) -> None:
        now, past = self.kernel.now, self.faults.past
        goes_on = any(job.is_live() or job.processes() for job in self.jobs.values())
        is_unsettled = any(now < fault.until + 40 < now + stand_ins.REBOOT for fault in past)
        if is_unsettled or (goes_on and now < _SECONDS_TO_END + (past[-1].at if past else 0)):
            self.kernel.after(10, self._judge)
            return
        for job in self.jobs.values():
            self.checks.at_the_end(job)
        self.counts["simulated seconds"] += round(now)
        self.kernel.stop()


class Outcome(NamedTuple):
    broken: dict[str, str]
    counts: Counter[str]
    story: list[tuple[float, str]]
    cpu_seconds: float


def outcomes(seeds: range, shape: str = "", processes: int | None = 1) -> Iterator[Outcome]:
    """In processes of their own, so that no other thread meets the stand-ins."""
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        yield from pool.imap(partial(_outcome, shape=shape, is_told=len(seeds) == 1), seeds)


def _outcome(seed: int, shape: str, is_told: bool) -> Outcome:
    began = time.process_time()
    with stand_ins.in_place():
        world = World(seed, shape).play(is_told)
    return Outcome(world.checks.broken, world.counts, world.story, time.process_time() - began)


class _Teller(logging.Handler):
    def __init__(self, world: World) -> None:
        super().__init__()
        self._world = world

    def emit(self, record: logging.LogRecord) -> None:
        process = self._world.kernel.process
        self._world.tell(f"  {process.environ['TFHERD_LAUNCH'][10:]} {record.name}: {record.getMessage()}")
