"""The faults. They come one after another, many of them while the run recovers from the last."""

import math
import signal
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from _tfherd_shared.records import CHIEF

if TYPE_CHECKING:
    from tests.simulation.machines import Machine
    from tests.simulation.world import World

SECONDS_TO_GROW = 120
_SECONDS_APART_IN_A_LONG_RUN = 450


@dataclass
class Fault:
    kind: str
    host: str
    at: float
    until: float  # when the host is as before, or never
    run: str = ""  # or trial; empty if it hits the whole host
    task: str = ""

    def hits(self, run: str) -> bool:
        return run.startswith(self.run)


class Faults:
    def __init__(self, world: "World") -> None:
        self._world, self._random, self._kernel = world, world.random, world.kernel
        self.past: list[Fault] = []
        self._left = 3 if world.is_long else self._random.randint(2, 14)
        self._steps_to_go = 0
        self._weights: dict[Callable[[], Fault | None], float] = {
            self._crash: 6,
            self._kill: 4,
            self._freeze: 3,
            self._stall: 2,
            self._kill_a_supervisord: 5,
            self._kill_a_tunnel: 4,
            self._freeze_a_tunnel: 1,
            self._kill_a_keeper: 10,
        }
        if not world.is_long:
            self._weights |= {
                self._cut_shortly: 5,
                self._cut_long: 3,
                self._cut_for_minutes: 2,
                self._reboot: 4,
                self._lose_a_host: 1.5,
                self._lose_a_disk: 1,
                self._fill_a_disk: 1,
                self._crash_for_good: 0.3,
                self._crash_always: 0.3,
                self._stop: 0.3,
            }

    def begin(self) -> None:
        for machine in self._world.machines.values():
            machine.disk.flush()
        self._kernel.after(self._random.uniform(0, 40) + 20 * self._world.is_timed, self._time_the_next)

    def at_a_step(self) -> None:
        """Called before and after each write of a keeper, and each call by which it changes something."""
        if self._steps_to_go and self._kernel.process and self._kernel.process.name == "keeper":
            self._steps_to_go -= 1
            if not self._steps_to_go:
                self._world.counts["faults between two steps of a keeper"] += self._strike()
                self._kernel.end_if_killed()

    def _time_the_next(self) -> None:
        if self._random.random() < 0.4:
            self._steps_to_go = self._random.randint(1, 12)
        else:
            self._strike()

    def _strike(self) -> bool:
        world, random = self._world, self._random
        is_recovering = bool(self.past) and not world.checks.has_stepped_since(self.past[-1].at)
        (kind,) = random.choices([*self._weights], [*self._weights.values()])
        if is_timed := world.is_timed and not self.past:
            kind = random.choice((self._cut_long, self._cut_for_minutes, self._reboot, self._lose_a_host))
        kind = self._crash_always if world.crashes_always and not self.past else kind
        fault = kind() if self._live() else None
        if fault:
            self.past.append(fault)
            self._left -= 1
            self._kernel.stir()
            world.counts.update(["faults", fault.kind, *["faults during recovery"] * is_recovering])
            world.tell(f"FAULT {fault}")
            world.checks.fault_strikes(fault)
        if fault and is_timed:
            self._kernel.after(min(fault.until - fault.at, 200) + SECONDS_TO_GROW + 1, self._time_the_next)
        elif fault and self._left and not world.is_long and random.random() < 0.25:
            self._steps_to_go = random.randint(1, 16)  # amid the keeper's answer to this one
        elif self._left:
            pause = random.uniform(0, random.choice((3, 10, 10, 20, 20, 40, 40, 200)))
            pause += _SECONDS_APART_IN_A_LONG_RUN * world.is_long
            self._kernel.after(pause if fault else 2, self._time_the_next)
        return bool(fault)

    def _live(self) -> list[Any]:
        return [job for job in self._world.jobs.values() if job.is_live()]

    def _machine(self) -> Any:
        """Less often a keeper's, since few runs survive that."""
        found = [each for job in self._live() for each in job.hosts if each.is_up and not each.is_to_boot]
        keepers = {job.keeper for job in self._live()}
        others = 100 if self._world.is_timed and not self.past else 3
        return found and self._random.choices(found, [1 if each in keepers else others for each in found])[0]

    def _of_a_task(self, kind: str, act: Callable[[Any], object], only: str = "") -> Fault | None:
        tasks = [task for each in self._world.machines.values() for task in each.tasks()]
        if not (tasks := [task for task in tasks if only in ("", task.name)]):
            return None
        act(task := self._random.choice(tasks))
        return Fault(
            kind, task.machine.name, self._kernel.now, self._kernel.now, task.run.root.name, task.name
        )

    def _crash(self) -> Fault | None:
        return self._of_a_task("crashes", lambda task: task.crash())

    def _crash_for_good(self) -> Fault | None:
        return self._of_a_task("final errors", lambda task: task.crash("it has diverged", hopeless=True))

    def _crash_always(self) -> Fault | None:
        def begin(task: Any) -> None:
            task.job.crashes_at = task.job.crashes_at or task.step + 1

        if fault := self._of_a_task("crash loops", begin, only=CHIEF):
            fault.run, fault.until = fault.run.partition("-")[0], math.inf
        return fault

    def _kill(self) -> Fault | None:
        return self._of_a_task("killed tasks", lambda task: task.signal(signal.SIGKILL))

    def _freeze(self) -> Fault | None:
        return self._of_a_task("frozen tasks", lambda task: setattr(task, "is_frozen", True))

    def _stall(self) -> Fault | None:
        return self._of_a_task("stalls", lambda task: setattr(task, "hangs", True), only=CHIEF)

    def _of_a_process(self, kind: str, name: str, freezes: bool = False) -> Fault | None:
        job = self._random.choice(self._live())
        machine = job.keeper if name == "keeper" else self._random.choice(job.hosts)
        if not (process := machine.supervisords.get(job.name)):
            return None
        if name != "supervisord":
            process = process.program(name).process
        if process is None or process.code is not None:
            return None
        if freezes:
            process.is_frozen = True
        else:
            process.signal(signal.SIGKILL)
        return Fault(kind, machine.name, self._kernel.now, self._kernel.now + 5 * freezes, job.name)

    def _kill_a_keeper(self) -> Fault | None:
        return self._of_a_process("killed keepers", "keeper")

    def _kill_a_supervisord(self) -> Fault | None:
        return self._of_a_process("killed supervisords", "supervisord")

    def _kill_a_tunnel(self) -> Fault | None:
        return self._of_a_process("killed tunnels", "tunnel")

    def _freeze_a_tunnel(self) -> Fault | None:
        return self._of_a_process("frozen tunnels", "tunnel", freezes=True)

    def _of_a_host(self, kind: str, seconds: float, begin: Callable[["Machine"], Any]) -> Fault | None:
        """`begin` may return what ends it."""
        if not (machine := self._machine()):
            return None
        if (end := begin(machine)) and seconds < math.inf:
            self._kernel.after(seconds, lambda: (self._world.tell(f"{machine.name}: end of {kind}"), end()))
        return Fault(kind, machine.name, self._kernel.now, self._kernel.now + seconds)

    def _cut(self, machine: "Machine") -> Callable[[], None]:
        machine.cuts += 1
        return lambda: setattr(machine, "cuts", machine.cuts - 1)

    def _cut_shortly(self) -> Fault | None:
        return self._of_a_host("short partitions", self._random.uniform(1, 25), self._cut)

    def _cut_long(self) -> Fault | None:
        return self._of_a_host("long partitions", self._random.uniform(25, 75), self._cut)

    def _cut_for_minutes(self) -> Fault | None:
        return self._of_a_host("hosts away for minutes", self._random.uniform(75, 200), self._cut)

    def _reboot(self) -> Fault | None:
        def begin(machine: "Machine") -> Callable[[], None]:
            self._random.choice((machine.power_off, machine.shut_down))()
            machine.is_to_boot = True
            return machine.boot

        return self._of_a_host("reboots", self._random.uniform(5, 120), begin)

    def _lose_a_host(self) -> Fault | None:
        return self._of_a_host("lost hosts", math.inf, lambda machine: machine.power_off())

    def _lose_a_disk(self) -> Fault | None:
        if self._world.shares_a_home:
            return None
        return self._of_a_host("lost disks", math.inf, self._wipe)

    def _wipe(self, machine: "Machine") -> None:
        self._world.checks.disk_goes(machine)
        machine.disk.wipe()

    def _fill_a_disk(self) -> Fault | None:
        def fill(machine: "Machine") -> Callable[[], None]:
            machine.disk.is_full = True
            return lambda: setattr(machine.disk, "is_full", False)

        return self._of_a_host("full disks", self._random.uniform(5, 40), fill)

    def _stop(self) -> Fault | None:
        job = self._random.choice(self._live())
        run = job.keeper.folder(job.name)
        if not (job.keeper.is_up and run.frozen.exists()):
            return None
        run.stop_request.content, job.is_stopped = b"", True
        return Fault("stops", job.keeper.name, self._kernel.now, math.inf, job.name)
