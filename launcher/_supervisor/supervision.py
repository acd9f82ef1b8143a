"""Our extension of supervisord: the calls that the keeper makes, and what a host does without them."""

import os
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from supervisor import events
from supervisor.http import deferring_http_channel
from supervisor.states import SupervisorStates

from _tfherd_shared.claims import Claims
from _tfherd_shared.records import Document
from launcher._keeper import patience, saved_state
from launcher._keeper.exits import Deaths, ending_in_words
from launcher._store import claims
from launcher._store.run_folder import RunFolder
from launcher._supervisor import crontab, processes
from launcher._supervisor.inquiry import Inquiry
from launcher._supervisor.spares import Spares
from launcher._supervisor.tasks import KEEPER, ON_END, TUNNEL, Tasks

_TICKS_TO_TELL_THE_KEEPER = 3


class Supervision(Tasks):
    """Public methods are served as `tfherd.NAME` over supervisord's XML-RPC."""

    def __init__(self, supervisord: Any, run: RunFolder) -> None:
        super().__init__(supervisord, run)
        self._heard_at = time.monotonic()
        self._deaths: dict[str, Deaths] = defaultdict(Deaths)
        self._inquiry = Inquiry(run)
        self._spares = Spares(run)
        self._ticks_without_folder = 0
        self._placements = None
        if "queue" in run.plan():
            from launcher._supervisor.placements import Placements  # here, so that other runs start sooner

            self._placements = Placements(supervisord, run)
        events.subscribe(events.SupervisorRunningEvent, self._on_running)
        events.subscribe(events.Tick5Event, self._on_tick)

    def report(
        self, attempt: int, is_stalling: bool = False, running: Iterable[str] = ()
    ) -> dict[str, Document]:
        self._heard_at = time.monotonic()
        return super().report(attempt, is_stalling, running)

    def queue(self, call: str) -> str:
        """About a run that the keeper places. In JSON, since XML holds neither None nor every text."""
        self._heard_at = time.monotonic()
        return self._placements.answer(call) if self._placements else ""

    def spare(self, call: str, piece: str) -> str:
        """From the chief's host. `call` is JSON, and `piece` is of a file, in Base64."""
        return self._spares.answer(call, piece)

    def silence(self) -> float:
        """The keeper's, for another host that does not hear it."""
        return time.monotonic() - self._heard_at

    def shutdown(self) -> bool:
        """For good. After a mere signal, the parent would start supervisord again."""
        self._let_go()
        crontab.forget(self._run, self._launch)
        self._supervisord.options.mood = SupervisorStates.SHUTDOWN
        if parent := claims.parent():
            os.kill(parent, signal.SIGTERM)
        return True

    def _let_go(self) -> None:
        """At once, since supervisord takes a second to exit, and on_end longer."""
        self._mirror.clear()
        self._spares.clear()
        if not any(tasks._running() for tasks in self._all_tasks()):
            with suppress(OSError):
                claims.publish(self._run, self._launch, Claims())

    def _all_tasks(self) -> list[Tasks]:
        return [self, *(self._placements.all_tasks() if self._placements else ())]

    def _on_running(self, event: Any) -> None:
        # supervisord tells stderr of a log that it cannot write, and dies if that is on the full disk too.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), sys.stderr.fileno())
        for name in self._supervisord.process_groups:
            self._watch_exit(name)
        # Even if supervisord is killed outright, no task is left holding a GPU.
        os.register_at_fork(after_in_child=lambda: processes.signal_when_orphaned(signal.SIGKILL))
        signal.signal(signal.SIGTERM, self._on_term)
        signal.signal(signal.SIGUSR1, self._on_orphaned)
        processes.signal_when_orphaned(signal.SIGUSR1)
        if TUNNEL in self._supervisord.process_groups:
            self.start(TUNNEL, 0)
        with suppress(OSError):  # on a full disk, an earlier supervisord's claims stand
            if self._placements:
                self._placements.publish()
            else:
                claims.publish(self._run, self._launch, claims.planned(self._run, self._run.frozen))
        if saved_state.starts(self._run):
            self.start(KEEPER, 0)

    def _on_term(self, number: int, frame: object) -> None:
        """At once, or a task that exits 0 on the same shutdown would be reaped first, and count as done."""
        self._supervisord.options.mood = SupervisorStates.SHUTDOWN
        self._supervisord.options.signal_receiver.receive(number, frame)

    def _on_orphaned(self, *_: object) -> None:
        with suppress(OSError):
            claims.publish_again(self._run, self._launch)

    def _on_exit(self, name: str, code: int, was_told_to: bool) -> None:
        if self._supervisord.options.mood < SupervisorStates.RUNNING:
            return
        if name == TUNNEL:
            self._abort_tasks_that_use_the_tunnel(ending_in_words(code))
        if (name == TUNNEL or (name == KEEPER and code)) and self._deaths[name].note():
            self._supervisord.options.logger.warn(f"the {name} {ending_in_words(code)}; starting it again")
            self.restart(name)
            if self._process(name).pid:
                return
        if name == KEEPER and ON_END in self._supervisord.process_groups:
            for tasks in self._all_tasks():
                for task in tasks._running():
                    tasks._process(task).stop()
            self._let_go()
            self.start(ON_END, 0)
            if self._process(ON_END).pid:
                return
        if name in (KEEPER, ON_END):
            self.shutdown()

    def _abort_tasks_that_use_the_tunnel(self, how: str) -> None:
        for tasks in self._all_tasks():
            if tasks._spans_hosts:
                tasks._abort(f"The tunnel on {self._run.host} {how}")

    def _on_tick(self, event: Any) -> None:
        if self._supervisord.options.mood < SupervisorStates.RUNNING:
            return
        if why := self._run.why_lost():  # other runs no longer see its claims
            for tasks in self._all_tasks():
                tasks._abort(why)
            self._ticks_without_folder += 1
            if self._ticks_without_folder > _TICKS_TO_TELL_THE_KEEPER:
                self.shutdown()
            return
        if TUNNEL in self._attempts:
            self.restart(TUNNEL)  # if it has died too often to be started at once
            if processes.is_stopped(self._process(TUNNEL).pid):
                self._abort_tasks_that_use_the_tunnel("was frozen")
                self.signal(TUNNEL, signal.SIGKILL)
        silence = self.silence()
        if silence <= patience.SILENCE_THAT_ENDS_TASKS:
            self._inquiry.forget()
            return
        cause = f"{self._run.host} did not hear the keeper for {patience.SILENCE_THAT_ENDS_TASKS:g} s"
        for tasks in (tasks for tasks in self._all_tasks() if tasks._running()):
            self._supervisord.options.logger.warn("the keeper has gone silent; stopping the tasks")
            tasks._abort(cause, time.monotonic())
        if self._inquiry.gives_up(silence):
            self.shutdown()
        elif self._placements and silence > patience.SILENCE_THAT_ENDS_CLAIMS:
            self._placements.release_all()


def make(supervisord: Any) -> Supervision:
    deferring_http_channel.ac_in_buffer_size = 1 << 20  # or a checkpoint comes 4 kB a turn of the main loop
    return Supervision(supervisord, RunFolder(Path.cwd(), os.environ["TFHERD_HOST"]))
