"""The tasks of one placement on this host. Their programs are added to supervisord, and removed again."""

import copy
import shlex
import signal
from contextlib import suppress
from typing import Any

from supervisor.options import ProcessGroupConfig

from _tfherd_shared.records import CHIEF
from launcher._store import placed
from launcher._store.run_folder import RunFolder
from launcher._supervisor.tasks import Tasks

PATTERN = "task"  # the program of supervisord.conf that the others are copies of


class PlacedTasks(Tasks):
    def __init__(self, supervisord: Any, run: RunFolder, number: int) -> None:
        super().__init__(supervisord, run, f"{number}/")
        self.number = number
        self._names = [task["name"] for task in run.plan()["tasks"] if task["host"] == run.host]
        self._was_signalled = False
        for name in self._names:
            config = copy.copy(supervisord.process_groups[PATTERN].processes[PATTERN].config)
            config.name = self._prefix + name
            config.command = shlex.join(["/bin/sh", str(run.frozen / f"{name}.sh")])
            config.environment = config.environment | {"TFHERD_TASK": f"{self._launch}/{config.name}"}
            config.stdout_logfile = str(run.root / "logs" / f"{name}.log")
            group = ProcessGroupConfig(supervisord.options, config.name, config.priority, [config])
            supervisord.add_process_group(group)
            self._watch_exit(name)

    @property
    def mark(self) -> bytes:
        """With which that of each task begins."""
        return self._mark("").rstrip(b"\0")

    def leaders(self) -> list[int]:
        return [self._process(name).pid for name in self._running()]

    def signal(self, name: str, number: int) -> bool:
        self._was_signalled = True
        return super().signal(name, number)

    def remove(self) -> bool:
        """Not while a task still runs, which is then killed."""
        if running := self._running():
            for name in running:
                self.signal(name, signal.SIGKILL)
            return False
        self._mirror.clear()
        for name in self._names:
            self._supervisord.remove_process_group(self._prefix + name)
        return True

    def _on_exit(self, name: str, code: int, was_told_to: bool) -> None:
        if name == CHIEF and not (self._exits[name].code or was_told_to or self._was_signalled):
            with suppress(OSError):
                placed.note_finished(self._run)
