"""Follow a run from outside: what it has saved, where it resumes, and whether it is training."""

import time
from collections.abc import Callable, Collection

from tests.faults import checks, hosts
from tests.faults.hosts import Process
from tests.faults.user import WORKERS, User

_PATIENCE = 300  # seconds
_SECONDS_BETWEEN_LOOKS = 0.4
_STEPS_THAT_SHOW_TRAINING = 3  # one or two may have been on their way when a fault came


class Watch:
    def __init__(self, user: User) -> None:
        self._user, self._lab, self._name = user, user.laptop.lab, user.laptop.name
        self.results = checks.Results()
        self.cut_off: set[str] = set()
        self.timers: list[tuple[float, Callable[[], None]]] = []  # monotonic times, and what to do then
        self.processes: list[Process] = []  # of this run
        self.tasks: list[Process] = []
        self.has_had_other_workers = False
        self._owed_at_start: dict[tuple[str, str, str], int] = {}

    def until(self, condition: Callable[[], object], what: str):
        deadline = time.monotonic() + _PATIENCE
        while True:
            self._look()
            if found := condition():
                return found
            checks.require(time.monotonic() < deadline, f"waited in vain until {what}")
            time.sleep(_SECONDS_BETWEEN_LOOKS)

    def pause(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        self.until(lambda: end - time.monotonic() < _SECONDS_BETWEEN_LOOKS, "a pause is over")
        time.sleep(max(0, end - time.monotonic()))

    def record(self) -> dict:
        return hosts.record(self._lab[self._user.keeper], self._name)

    def keepers_log(self) -> str:
        return hosts.read(hosts.run_folder(self._lab[self._user.keeper], self._name) / "logs/keeper.log")

    def trials(self, *states: str) -> set[str]:
        trials = self.record().get("sweep", {}).get("trials", ())
        return {trial["name"] for trial in trials if trial["state"] in states}

    def training(self, runs: Collection[str] = (), workers: int = 1) -> Callable[[], float | None]:
        """A condition: under a keeper, all workers log steps, also those of `runs`. It tells since when."""
        tasks: list[Process] = []
        counts: dict[Process, int] = {}
        began: float | None = None

        def since() -> float | None:
            nonlocal tasks, counts, began
            now = [task for task in self.tasks if task.host not in self.cut_off]
            stepping = [task for task in now if task.task.startswith("worker") and not task.is_frozen]
            logged = {task: len(hosts.last_start(self._lab, task).steps) for task in stepping}
            if now != tasks or logged.keys() != counts.keys():
                tasks, counts, began = now, logged, None
            counts = {task: min(counts[task], logged[task]) for task in stepping}  # its log may lag its start
            new = min((logged[task] - counts[task] for task in stepping), default=0)
            began = began or (time.monotonic() if new else None)
            is_all = {*runs} - self.trials("succeeded", "queued") <= {task.run for task in now} and all(
                len(task.addresses("WORKERS")) >= workers and _is_whole(task, now) for task in now
            )
            is_kept = any(hosts.KEEPER in each.command for each in self.processes)
            return began if is_all and is_kept and new >= _STEPS_THAT_SHOW_TRAINING else None

        return since

    def _look(self) -> None:
        for timer in [timer for timer in self.timers if timer[0] <= time.monotonic()]:
            self.timers.remove(timer)
            timer[1]()
        self.processes = [each for each in hosts.processes(self._lab) if "/runs/rival-" not in each.folder]
        self.tasks = hosts.tasks(self.processes)
        for keeper in (each for each in self.processes if hosts.KEEPER in each.command):
            self._user.keeper = keeper.host
        for chief in (task for task in self.tasks if task.task == "worker-0"):
            self._look_at(chief)
        for trial in self.trials("succeeded"):
            self.results.note_finished(trial, self._user.keeper, time.time())

    def _look_at(self, chief: Process) -> None:
        folder = hosts.run_folder(self._lab[chief.host], chief.run)
        # Before the log, so that no save is held against the start that made it.
        saved = {name: hosts.saved_step(folder / name) for name in ("model", "model/best")}
        start = hosts.last_start(self._lab, chief)
        key = (chief.host, chief.run, start.marker)
        owed = self._owed_at_start.setdefault(key, self.results.owed(f"{chief.run}/model"))
        if start.steps:
            checks.resumed(chief.run, start.steps[0], owed)
        for name, step in saved.items():
            self.results.note_save(f"{chief.run}/{name}", step, chief.host, time.time())
        self.has_had_other_workers |= len(chief.addresses("WORKERS")) != WORKERS


def _is_whole(task: Process, tasks: list[Process]) -> bool:
    return sum(each.run == task.run for each in tasks) == len(
        task.addresses("PS") + task.addresses("WORKERS")
    )
