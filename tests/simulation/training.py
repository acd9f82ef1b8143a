"""A task. The chief makes a step a second while all the others are with it, and saves now and then."""

import json
import signal
from contextlib import suppress
from typing import TYPE_CHECKING

from _tfherd_shared.records import CHIEF
from launcher._store.run_folder import RunFolder
from launcher._supervisor.diagnosis import Diagnosis
from tests.simulation import kernel
from tests.simulation.kernel import Process

if TYPE_CHECKING:
    from tests.simulation.machines import Machine

_STEPS_A_TICK, _STEPS_A_SAVE = 2, 20
LONGEST_LOAD = 20


def saved_step(run: RunFolder) -> int:
    return int((run.root / "model" / "checkpoint").content or 0)


class Task(Process):
    def __init__(self, machine: "Machine", run: RunFolder, name: str, mark: str) -> None:
        super().__init__(machine, name, {"TFHERD_TASK": mark})
        self.run, self.world = run, machine.world
        self.job = self.world.jobs[run.root.name.partition("-")[0]]
        self.planned = {task["name"]: task for task in run.plan()["tasks"]}
        self.gpus = self.planned[name]["gpus"]
        self.step, self.diagnosis, self.hangs = saved_step(run), Diagnosis(), False
        self.stepped_at = self.began_at = None
        self.loaded_at = kernel.current.now + self.world.random.uniform(2, self.world.longest_load)
        self.on_exit.append(self._take_others_along)
        self.world.checks.task_starts(self)
        if name == CHIEF:
            kernel.current.after(self.loaded_at - kernel.current.now, self._train, self)

    def __str__(self) -> str:
        return f"{self.name} of {self.run.root.name} on {self.machine.name}"

    def crash(self, reason: str = "", hopeless: bool = False) -> None:
        self.diagnosis = Diagnosis(reason, hopeless)
        self.exit(1)

    def peers(self) -> list["Task"]:
        return [
            task
            for machine in self.world.machines.values()
            for task in machine.tasks()
            if task is not self and task.run.root.name == self.run.root.name and task.planned == self.planned
        ]

    def _is_needed(self, name: str) -> bool:
        return not self.job.is_async or name == CHIEF or name.startswith("ps")

    def _train(self) -> None:
        now = kernel.current.now
        kernel.current.after(_STEPS_A_TICK, self._train, self)
        if self.job.built_in:
            self.handlers[signal.SIGTERM] = self._save_and_end
        with_it = {
            task.name
            for task in [self, *self.peers()]
            if task.loaded_at <= now + 1e-6
            and not (task.is_frozen or task.hangs)
            and self.machine.reaches(task.machine)
        }
        if any(self._is_needed(name) and name not in with_it for name in self.planned):
            return
        self.step = min(self.step + _STEPS_A_TICK, self.job.steps)
        self.began_at, self.stepped_at = self.began_at or now, now
        self.world.checks.task_steps(self)
        if self.job.crashes_at and self.step >= self.job.crashes_at:
            self.crash("it always does here")
            return
        try:
            self.run.progress.write_bytes(json.dumps({"global_step": self.step}).encode())
            if self.step == self.job.steps or self.step % _STEPS_A_SAVE == 0:
                self._save()
        except OSError:
            self.crash("its disk is full" * self.machine.disk.is_full)
        if self.step == self.job.steps:
            self.exit(0)

    def _save(self) -> None:
        (self.run.root / "model" / "checkpoint").write_bytes(b"%d" % self.step)

    def _save_and_end(self, *_: object) -> None:
        if not self.hangs:
            with suppress(OSError):
                if self.stepped_at and kernel.current.now - self.stepped_at <= _STEPS_A_TICK:
                    self._save()
            kernel.current.after(0.5, lambda: self.exit(128 + signal.SIGTERM), self)

    def _take_others_along(self) -> None:
        """A task that misses another crashes, at once or after a while, or else waits for ever."""
        random = self.world.random
        if self.code == 0 and self.name == CHIEF:
            for task in self.peers():
                if self.job.built_in or not task.name.startswith("ps"):
                    task._end_after(random.uniform(0.1, 2), 0)
        elif self.code and self._is_needed(self.name) and self.loaded_at <= kernel.current.now:
            for task in self.peers():
                if not task.name.startswith("ps") and random.random() < 0.6:
                    is_heard = self.machine.is_up and self.machine.reaches(task.machine)
                    task._end_after(random.uniform(0.1, 2) if is_heard else random.uniform(3, 40), 1)

    def _end_after(self, seconds: float, code: int) -> None:
        kernel.current.after(seconds, lambda: self.is_frozen or self.exit(code), self)
