"""Our extension of supervisord: the calls that the keeper makes, and what a host does without them."""

import ctypes
import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from supervisor import events
from supervisor.http import deferring_http_channel
from supervisor.states import SupervisorStates

from _tfherd_shared.claims import Claims
from _tfherd_shared.files import write_whole
from _tfherd_shared.records import Document
from launcher._keeper.machine import HOST_GONE, HOST_SILENCE
from launcher._store import claims
from launcher._store.run_folder import RunFolder
from launcher._supervisor.tasks import KEEPER, ON_END, Tasks

# Each is later than the keeper's own, so that the keeper decides whenever it can.
_SILENCE_THAT_ENDS_TASKS = HOST_SILENCE + 15
_SILENCE_THAT_ENDS_ALL = HOST_GONE + 10
_PR_SET_PDEATHSIG = 1


class Supervision(Tasks):
    """Public methods are served as `tfherd.NAME` over supervisord's XML-RPC."""

    def __init__(self, supervisord: Any, run: RunFolder) -> None:
        super().__init__(supervisord, run)
        self._heard_at = time.monotonic()
        self._placements = None
        if "queue" in run.plan():
            from launcher._supervisor.placements import Placements  # here, so that other runs start sooner

            self._placements = Placements(supervisord, run)
        events.subscribe(events.SupervisorRunningEvent, self._on_running)
        events.subscribe(events.Tick5Event, self._on_tick)

    def report(self, attempt: int, is_stalling: bool = False) -> dict[str, Document]:
        self._heard_at = time.monotonic()
        return super().report(attempt, is_stalling)

    def queue(self, call: str) -> str:
        """About a run that the keeper places. In JSON, since XML holds neither None nor every text."""
        self._heard_at = time.monotonic()
        return self._placements.answer(call) if self._placements else ""

    def shutdown(self) -> bool:
        self._let_go()
        self._supervisord.options.mood = SupervisorStates.SHUTDOWN
        return True

    def _let_go(self) -> None:
        """At once, since supervisord takes a second to exit, and on_end longer."""
        self._mirror.clear()
        if not any(tasks._running() for tasks in self._all_tasks()):
            with suppress(OSError):
                claims.publish(self._run, self._launch, Claims())

    def _all_tasks(self) -> list[Tasks]:
        return [self, *(self._placements.all_tasks() if self._placements else ())]

    def _on_running(self, event: Any) -> None:
        for name in self._supervisord.process_groups:
            self._watch_exit(name)
        # Even if supervisord is killed outright, no task is left holding a GPU.
        libc = ctypes.CDLL(None)
        os.register_at_fork(after_in_child=lambda: libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL))
        if self._placements:
            self._placements.publish()
        else:
            write_whole(self._run.live, claims.live_line(self._run))

    def _on_exit(self, name: str, code: int, was_told_to: bool) -> None:
        is_shutting_down = self._supervisord.options.mood < SupervisorStates.RUNNING
        if name == KEEPER and ON_END in self._supervisord.process_groups and not is_shutting_down:
            for tasks in self._all_tasks():
                for task in tasks._running():
                    tasks._process(task).stop()
            self._let_go()
            self.start(ON_END, 0)
            if self._process(ON_END).pid:
                return
        if name in (KEEPER, ON_END):
            self.shutdown()

    def _on_tick(self, event: Any) -> None:
        silence = time.monotonic() - self._heard_at
        for tasks in self._all_tasks() if silence > _SILENCE_THAT_ENDS_TASKS else ():
            for name in tasks._running():
                self._supervisord.options.logger.warn(f"the keeper has gone silent; stopping {name}")
                tasks.signal(name, signal.SIGKILL)
        if silence > _SILENCE_THAT_ENDS_ALL:
            self.shutdown()


def make(supervisord: Any) -> Supervision:
    deferring_http_channel.ac_in_buffer_size = 1 << 20  # or a checkpoint comes 4 kB a turn of the main loop
    return Supervision(supervisord, RunFolder(Path.cwd(), os.environ["TFHERD_HOST"]))
