"""The promises, judged from what is true in the world, and without the code that is under test."""

import math
import traceback
from collections import Counter
from typing import TYPE_CHECKING, Any

from _tfherd_shared.records import CHIEF
from launcher._store.run_folder import read_json
from tests.simulation.faults import SECONDS_TO_GROW, Fault
from tests.simulation.training import Task, saved_step

if TYPE_CHECKING:
    from tests.simulation.jobs import Job
    from tests.simulation.world import World

RESULTS = "no result is lost"
ONCE = "no GPU is given twice"
LEFT = "no process or crontab line is left"
ENDS = "each run ends"
CAUSE = "a run that fails names the true cause"
GOES_ON = "a run that can go on does"
COST = "a fault costs one restart at most, and a killed keeper none"
TIMELY = "with min_workers, training is under way within 90 s of a loss"
GROWS = "with min_workers, a host that is back is used again"
LOOP = "a crash loop ends soon"
ERRORS = "the launcher raises no error of its own"

_PARTITIONS = ("short partitions", "long partitions", "hosts away for minutes")
_AWAY = (*_PARTITIONS, "reboots", "lost hosts")
_FINAL = ("final errors", "crash loops", "full disks")
_SAFE_PARTITION = 75  # of the 90 s, since the last look may be some seconds old and the next be late
_STEADY = 330
_SECONDS_OF_EFFECT = 200  # within which a fault has ended the run, or is over: a stall, a halt and a wait

# By kind: words of which a cause must have one. It must name the fault's host too.
_SILENT = ("did not answer", "does not answer", "cut off", "did not hear", "out of touch", "no longer runs")
_WORDS = {
    "crashes": ("exited with code 1",),
    "final errors": ("it has diverged",),
    "crash loops": ("it always does here",),
    "killed tasks": ("signal 9",),
    "frozen tasks": ("is frozen",),
    "killed supervisords": ("The supervisord on",),
    "killed tunnels": ("The tunnel on",),
    "frozen tunnels": ("The tunnel on",),
    "lost disks": ("wiped", "No such file"),
    "full disks": ("disk is full", "No space left"),
    "reboots": (*_SILENT, "rebooted", "shutting down"),
    "lost hosts": (*_SILENT, "rebooted"),
    **dict.fromkeys(_PARTITIONS, _SILENT),
}


class Checks:
    def __init__(self, world: "World") -> None:
        self._world = world
        self.broken: dict[str, str] = {}  # how each promise was first broken
        self._chiefs: dict[str, Task] = {}  # the latest of each run and trial
        self._stepped_at = -math.inf
        self._wiped: dict[str, int] = {}  # by run and trial, the step that went with a disk
        self._earned: Counter[str] = Counter()
        self._loops: Counter[str] = Counter()

    def expect(self, promise: str, holds: object, *what: object) -> None:
        if not holds:
            self.broken.setdefault(promise, f"at {self._world.kernel.now:.2f} s: {' '.join(map(str, what))}")
            self._world.tell(f"BROKEN: {promise}")
            self._world.kernel.stop()

    def error(self, error: BaseException) -> None:
        self.expect(ERRORS, False, repr(error), traceback.format_tb(error.__traceback__)[-1].split()[1:4])
        self._world.tell("".join(traceback.format_exception(error)))

    def has_stepped_since(self, at: float) -> bool:
        return self._stepped_at > at

    def task_starts(self, task: Task) -> None:
        self._world.tasks[task.pid], name = task, task.run.root.name
        for other in task.machine.tasks():
            self.expect(ONCE, other is task or not {*other.gpus} & {*task.gpus}, task, "beside", other)
        if task.name == CHIEF:
            before = self._chiefs.get(name)
            self.expect(
                RESULTS,
                not before or before.code is not None or before.run.root is not task.run.root,
                task,
                "writes beside",
                before,
            )
            self.expect(
                RESULTS,
                task.step >= max(self._best_step(name), self._wiped.get(name, 0)),
                task,
                "begins at step",
                task.step,
            )
            self._chiefs[name] = task

    def disk_goes(self, machine: Any) -> None:
        """A run must not begin anew then, over its spare and what was fetched."""
        self._wiped |= {name: step for name in self._chiefs if (step := saved_step(machine.folder(name)))}

    def task_steps(self, chief: Task) -> None:
        name, job, self._stepped_at = chief.run.root.name, chief.job, self._world.kernel.now
        if chief.stepped_at - max(chief.began_at, self._last_fault_at()) > _STEADY:
            self._earned[name] = len(self._costly(job, name))
        if job.crashes_at and chief.step >= job.crashes_at:
            self._loops[name] += 1
            spared = sum(fault.kind != "crash loops" for fault in self._world.faults.past)
            self.expect(LOOP, self._loops[name] <= job.restarts + 1 + spared, chief, "crashes once more")

    def fault_strikes(self, fault: Fault) -> None:
        """For a lone run that trains, and then has no other trouble."""
        world, (job, *others) = self._world, self._world.jobs.values()
        chief, after = self._chiefs.get(job.name), world.kernel.after
        if others or not (job.min_workers and chief and chief.code is None and fault.kind in _AWAY):
            return
        earlier = world.faults.past[:-1]
        if not chief.stepped_at or any(each.until + 30 > chief.stepped_at for each in earlier):
            return

        def is_due() -> bool:
            is_alone = world.faults.past[-1] is fault and not self._excuse(job, job.name)
            return is_alone and self._best_step(job.name) < job.steps

        def goes_on() -> None:
            if is_due():
                world.counts["losses timed"] += 1
                self.expect(TIMELY, self.has_stepped_since(fault.at + 30), "after", fault)

        def has_grown() -> None:
            if is_due():
                world.counts["returns followed"] += 1
                self.expect(GROWS, len(self._chiefs[job.name].planned) >= len(chief.planned), "after", fault)

        if fault.host not in (job.keeper.name, chief.machine.name):
            after(90, goes_on)
        if fault.kind in _PARTITIONS or (fault.kind == "reboots" and job.resumes):
            after(fault.until - fault.at + SECONDS_TO_GROW, has_grown)

    def at_the_end(self, job: "Job") -> None:
        self.expect(ENDS, not job.is_live(), job.name, "still goes on")
        left = [f"{each.name} on {each.machine.name}" for each in job.processes()]
        left += [f"a line on {each.name}" for each in job.hosts if each.is_up and job.name in each.crontab]
        self.expect(LEFT, job.is_live() or not left, job.name, left)
        record = job.record()
        if not record:
            lost = [fault for fault in self._world.faults.past if fault.host == job.keeper.name]
            self.expect(RESULTS, any(fault.kind == "lost disks" for fault in lost), job.name, "has no record")
            self._world.counts["runs whose keeper's disk was lost"] += 1
            return
        self._world.counts[f"runs that {record['state']}"] += 1
        self._world.tell(f"{job.name} has {record['state']}: {record['fault']} {record.get('sweep', '')}")
        self._judge(job, job.name, record["state"], record["fault"], record["ended_at"])
        if not job.trials:
            costly = self._costly(job, job.name)
            is_open = any(fault.kind in (*_FINAL, "lost disks") for fault in costly)
            self.expect(COST, is_open or record["restarts"] <= len(costly), job.name, record["restarts"])
        trials = record["sweep"]["trials"] if job.trials else []
        self.expect(RESULTS, record["state"] != "succeeded" or len(trials) == job.trials, job.name, trials)
        for trial in trials:
            if trial["state"] in ("succeeded", "failed"):
                self._judge(job, trial["name"], trial["state"], {"cause": trial["cause"]}, None)
            elif record["state"] == "succeeded":
                self.expect(GOES_ON, self._excuse(job, trial["name"]), trial)

    def _judge(self, job: "Job", name: str, state: str, fault: Any, ended_at: float | None) -> None:
        faults = [each for each in self._world.faults.past if each.hits(name) or job.trials]
        if state == "stopped":
            self.expect(CAUSE, job.is_stopped, name, "was never stopped")
        elif state == "failed":
            if ended_at and not job.resumes:
                at = ended_at - job.keeper.clock
                faults = [
                    each
                    for each in faults
                    if each.until + _SECONDS_OF_EFFECT > at or self._is_lost(job, each)
                ]
            self.expect(CAUSE, any(self._explains(job, each, fault["cause"]) for each in faults), name, fault)
            self.expect(GOES_ON, self._excuse(job, name), name, fault)
        elif name != job.name or not job.trials:
            home = self._chiefs[name].machine.name if name in self._chiefs else ""
            is_gone = any(
                each.host == home and each.kind in ("lost disks", "lost hosts", "reboots") for each in faults
            )
            self.expect(
                RESULTS, is_gone or self._best_step(name) == job.steps, name, "has no last checkpoint"
            )

    def _explains(self, job: "Job", fault: Fault, cause: str) -> bool:
        if "no progress" in cause and "frozen" not in cause:
            return fault.kind in ("stalls", *_PARTITIONS)
        if "keeper on" in cause and self._was_killed_too_often(job):
            return True
        if "cut off" in cause and fault.kind in _AWAY:  # as it is, if the others have gone at once
            away = (each for each in self._world.faults.past if each.kind in _AWAY)
            if any(
                each.host != fault.host and each.at < fault.until and fault.at < each.until for each in away
            ):
                return True
        if "keeper on" in cause:
            return fault.host == job.keeper.name and fault.kind in ("reboots", "lost hosts", "full disks")
        words = cause.replace(":", "").split()
        # Of two hosts, either may be the one that is cut off; and so with the keeper's, if it is named.
        is_either = fault.kind in _AWAY and fault.host == job.keeper.name
        is_anywhere = fault.kind == "crash loops" or (
            fault.kind == "full disks" and self._world.shares_a_home
        )
        names_it = (fault.host in words or is_either or is_anywhere) and fault.task in ("", *words)
        said = _WORDS.get(fault.kind, ()) + _SILENT * self._cannot_tell_of(fault)
        return names_it and any(each in cause for each in said)

    def _cannot_tell_of(self, fault: Fault) -> bool:
        """On a wiped disk, a tunnel or supervisord that dies cannot start again."""
        past = self._world.faults.past
        return fault.kind == "lost disks" and any(
            each.host == fault.host
            and each.at > fault.at - 3
            and each.kind.endswith(("tunnels", "supervisords"))
            for each in past
        )

    def _excuse(self, job: "Job", name: str) -> bool:
        """Whether the docs let the run or trial fail."""
        costly = self._costly(job, name)
        if job.is_stopped or self._was_killed_too_often(job) or any(fault.kind in _FINAL for fault in costly):
            return True
        if (job.min_workers or job.resumes) and all(fault.kind in _AWAY for fault in costly):
            allowed = max(job.restarts, 3)
        else:
            allowed = job.restarts
        if len(costly) - self._earned[name] > allowed:
            return True
        lost = {fault.host for fault in costly if self._is_lost(job, fault)}
        if not (lost and job.min_workers):
            return bool(lost)
        demand = job.plan["queue"]["demand"]
        chiefs = {
            task.machine.name for task in self._world.tasks.values() if task.name == CHIEF and task.job is job
        }
        chiefs |= {read_json(each.folder(name).record).get("chief") for each in job.hosts}
        chiefs |= {job.record().get("chief")}
        left = [each for each in demand["candidates"] if each["host"] not in lost]
        room = sum(each["workers"] or len(each["gpus"]) or each["slots"] for each in left)
        return bool(lost & {job.keeper.name, *chiefs}) or room < job.min_workers

    def _was_killed_too_often(self, job: "Job") -> bool:
        """Its keeper, six times within two minutes."""
        past = self._world.faults.past
        times = [each.at for each in past if (each.kind, each.run) == ("killed keepers", job.name)]
        return any(last - first < 120 for first, last in zip(times, times[5:], strict=False))

    def _costly(self, job: "Job", name: str) -> list[Fault]:
        hosts = {machine.name for machine in job.hosts}
        return [
            fault
            for fault in self._world.faults.past
            if (fault.hits(name) or fault.run.startswith(name))
            and (fault.host in hosts or (fault.kind == "full disks" and self._world.shares_a_home))
            and fault.kind not in ("killed keepers", "stops")
        ]

    def _is_lost(self, job: "Job", fault: Fault) -> bool:
        """For so long that the run need not wait for that host."""
        if fault.kind in ("lost hosts", "lost disks"):
            return True
        if job.resumes or fault.kind not in _AWAY:
            return False
        began, ended = fault.at, fault.until
        partitions = [each for each in self._world.faults.past if each.kind in _PARTITIONS]
        for each in partitions * len(partitions):  # those that follow each other closely are one
            if each.at < ended + 10 and each.until > began - 10:
                began, ended = min(began, each.at), max(ended, each.until)
        return fault.kind == "reboots" or ended - began > _SAFE_PARTITION

    def _best_step(self, name: str) -> int:
        return max(saved_step(machine.folder(name)) for machine in self._world.machines.values())

    def _last_fault_at(self) -> float:
        return self._world.faults.past[-1].at if self._world.faults.past else 0
