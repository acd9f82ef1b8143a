"""What a candidate's supervisord does for a keeper that places runs: its own, or its sweep's trials.

Whatever may take long is done in a thread, and the keeper repeats its call until that is done.
"""

import json
import sys
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any

from _tfherd_shared.records import CHIEF, Document, HostPlan, SupervisorPlan
from launcher._keeper.chief_disk import ChiefDisk
from launcher._keeper.remote import seen_from
from launcher._queue.host import Offer, Wanted
from launcher._store import placed
from launcher._store.run_folder import RunFolder
from launcher._supervisor.claimant import Claimant
from launcher._supervisor.placed_tasks import PlacedTasks
from launcher._supervisor.tasks import lost

_SECONDS_OF_WAITING = 0.2  # in supervisord's only loop


class _Pending(Exception):
    pass


class Placements:
    def __init__(self, supervisord: Any, run: RunFolder) -> None:
        self._supervisord, self._run, self._plan = supervisord, run, run.plan()
        self._claimant = Claimant(run)
        self.publish = self._claimant.publish
        self._tasks: dict[str, PlacedTasks] = {}  # by run
        self._leaving: list[PlacedTasks] = []
        self._disks: dict[str, ChiefDisk] = {}
        self._threads: dict[str, ThreadPoolExecutor] = {}  # one for each run, and "" for the claimant
        self._begun: dict[str, Future[Any]] = {}  # by call
        self._call = ""

    def all_tasks(self) -> list[PlacedTasks]:
        return [*self._tasks.values(), *self._leaving]

    def answer(self, call: str) -> str:
        name, method, arguments, _ = json.loads(call)
        self._call = call
        if (
            method in ("start", "restart")
            and name in self._tasks
            and not self._claimant.holds(self._tasks[name].number)
        ):
            self._leaving.append(self._tasks.pop(name))
        # Any other is a method of the run's tasks.
        own: dict[str, Callable[..., object]] = {
            "want": self._offer,
            "claim": self._claim,
            "open": self._open,
            "vacate": lambda name: placed.vacate(self._folder(name)),
            "busy": self._busy,
            "intruded": self._intruded,
            "disk": self._disk,
            "report": self._report,
        }
        try:
            if method in ("claim", "open", "disk") and (why := self._run.why_lost()):
                raise OSError(why)  # so a chief that has lost its model does not begin anew elsewhere
            if method in own:
                return json.dumps({"returned": own[method](name, *arguments)})
            return json.dumps({"returned": getattr(self._tasks_of(name), method)(*arguments)})
        except _Pending:
            return json.dumps({"pending": True})
        except OSError as error:
            return json.dumps({"error": str(error)})

    def release_all(self) -> None:
        """While the keeper is away. How its tasks ended is still known."""
        self._thread("").submit(self._claimant.offer, {"most": 0, "held": [], "latest": sys.maxsize})

    def _report(self, name: str, *arguments: Any) -> object:
        if name in self._tasks:
            return self._tasks[name].report(*arguments)
        run = self._folder(name)
        return lost(run, (task["name"] for task in run.plan().get("tasks", ()) if task["host"] == run.host))

    def _offer(self, _: str, wanted: Wanted) -> Offer:
        for name, tasks in list(self._tasks.items()):
            if tasks.number <= wanted["latest"] and tasks.number not in wanted["held"]:
                self._leaving.append(self._tasks.pop(name))
                if name not in self._disks:
                    self._forget(name)
        self._leaving = [tasks for tasks in self._leaving if not tasks.remove()]
        offer: Offer = self._in_thread("", self._claimant.offer, wanted)
        return offer

    def _claim(self, _: str, number: int, gpus: list[int], slots: int, ports: int) -> object:
        return self._in_thread("", self._claimant.claim, number, gpus, slots, ports)

    def _open(self, name: str, number: int, plan: HostPlan, trial: Document) -> object:
        if not self._claimant.holds(number):  # it was an earlier supervisord's
            return None
        run = self._folder(name)
        opened = self._in_thread(name, placed.open_folder, self._run, run, plan, trial)
        if name in self._tasks:
            self._leaving.append(self._tasks.pop(name))
        self._tasks[name] = PlacedTasks(self._supervisord, run, number)
        if any(task["name"] == CHIEF and task["host"] == run.host for task in plan["tasks"]):
            self._disk_of(name)
        return opened

    def _busy(self, _: str, gpus: list[int]) -> object:
        return self._in_thread("", self._claimant.busy, gpus)

    def _intruded(self, name: str, gpus: list[int]) -> object:
        tasks = self._tasks_of(name)
        return self._in_thread("", self._claimant.intruded, gpus, tasks.mark, tasks.leaders())

    def _disk(self, name: str, method: str, *arguments: object) -> object:
        returned = self._in_thread(name, getattr(self._disk_of(name), method), *arguments)
        if method in ("give_up", "close"):
            del self._disks[name]
            if name not in self._tasks:
                self._forget(name)
        return returned

    def _forget(self, name: str) -> None:
        if thread := self._threads.pop(name, None):
            thread.shutdown(wait=False)
        if name != self._plan["name"]:
            with suppress(OSError):
                self._folder(name).live.unlink()

    def _tasks_of(self, name: str) -> PlacedTasks:
        if name not in self._tasks:
            raise OSError(f"{name} has no tasks here")
        return self._tasks[name]

    def _disk_of(self, name: str) -> ChiefDisk:
        if name not in self._disks:
            supervisors: dict[str, SupervisorPlan] = {
                host: seen_from(self._run.host, host, each) | {"run": name}
                for host, each in self._plan["supervisors"].items()
            }
            self._disks[name] = ChiefDisk(self._folder(name), supervisors, self._plan["queue"]["metric"])
        return self._disks[name]

    def _folder(self, name: str) -> RunFolder:
        return RunFolder(self._run.root.with_name(name), self._run.host)

    def _thread(self, name: str) -> ThreadPoolExecutor:
        if name not in self._threads:
            self._threads[name] = ThreadPoolExecutor(1)
        return self._threads[name]

    def _in_thread(self, thread: str, work: Callable[..., Any], *arguments: object) -> Any:
        if self._call not in self._begun:
            self._begun[self._call] = self._thread(thread).submit(work, *arguments)
        if not wait([self._begun[self._call]], _SECONDS_OF_WAITING).done:
            raise _Pending
        return self._begun.pop(self._call).result()
