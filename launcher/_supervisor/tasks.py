"""One run's tasks on this host, as programs of supervisord: the calls that the keeper makes about them."""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from supervisor.states import SupervisorStates

from _tfherd_shared import task_status
from _tfherd_shared.records import Document
from launcher._store.run_folder import RunFolder
from launcher._supervisor import diagnosis, processes
from launcher._supervisor.mirror import Receiver

KEEPER, ON_END, TUNNEL = _NO_TASKS = ("keeper", "on_end", "tunnel")
_KILLED = -signal.SIGKILL


class _End(NamedTuple):
    code: int
    at: float | None  # None if its cause may be older than anything that the keeper has seen
    diagnosis: tuple[str, bool, str]  # as the keeper's Exit has it


def lost(run: RunFolder, names: Iterable[str]) -> dict[str, Document]:
    """A report of tasks that this supervisord does not have."""
    why = (
        os.environ.get("TFHERD_RESTARTED")
        or f"{run.host} gave up the run's tasks while it was out of touch with the keeper"
    )
    return {name: {"code": _KILLED, "diagnosis": ["", False, why]} for name in names}


class Tasks:
    def __init__(self, supervisord: Any, run: RunFolder, prefix: str = "") -> None:
        """`prefix` comes before the name of each task's program."""
        self._supervisord, self._run, self._prefix = supervisord, run, prefix
        self._attempts: dict[str, int] = {}
        self._exits: dict[str, _End] = {}
        self._aborted: dict[str, _End] = {}
        self._spans_hosts = len({task["host"] for task in run.plan()["tasks"]}) > 1
        self._launch = run.launch()["launch"]
        self._mirror = Receiver(run)

    def start(self, name: str, attempt: int) -> bool:
        """Spawn a program, once per attempt however often the call is repeated."""
        if self._attempts.get(name) == attempt:
            return True
        if self._process(name).pid:  # of an attempt that a new keeper does not know of
            return self.signal(name, signal.SIGKILL)
        self._attempts[name] = attempt
        return self.restart(name)

    def restart(self, name: str) -> bool:
        """Within its attempt."""
        process = self._process(name)
        if name in self._attempts and not process.pid:
            self._exits.pop(name, None)
            self._aborted.pop(name, None)
            for ending in ("", task_status.UNCAUGHT):
                with suppress(OSError):
                    os.unlink(f"{self._run.status_file(name)}{ending}")
            if process.spawn() is None:
                process.give_up()
                self._exits[name] = self._end_of(
                    127, time.monotonic(), diagnosis.Diagnosis("it could not be spawned")
                )
        return True

    def signal(self, name: str, number: int) -> bool:
        if pid := self._process(name).pid:
            _signal_group(pid, number)
        return True

    def report(
        self, attempt: int, is_stalling: bool = False, running: Iterable[str] = ()
    ) -> dict[str, Document]:
        """The tasks spawned in this attempt, and those that the keeper takes to be `running`.

        Ends are told as ages, since hosts' clocks differ.
        """
        self._supervisord.reap()
        now = time.monotonic()
        spawned = [
            name for name, number in self._attempts.items() if number == attempt and name not in _NO_TASKS
        ]
        asks = bool(self._mirror.requests())
        report: dict[str, Document] = {
            name: {
                "frozen": is_stalling and processes.is_frozen(self._mark(name)),
                "asks": asks,
            }
            for name in spawned
        }
        for name, end in self._exits.items():
            if name in report:
                age = {} if end.at is None else {"age": now - end.at}
                report[name] = {"code": end.code, "diagnosis": list(end.diagnosis), **age}
        return lost(self._run, running) | report

    # For copies of the chief's checkpoints.

    def requests(self) -> dict[str, str]:
        return self._mirror.requests()

    def offer(self, offer: str) -> list[int]:
        return self._mirror.offer(offer)

    def receive(self, number: int, piece: str) -> bool:
        return self._mirror.receive(number, piece)

    def answer(self, request: str, answer: str) -> bool:
        self._mirror.answer(request, answer)
        return True

    def _process(self, name: str) -> Any:
        program = self._prefix + name
        return self._supervisord.process_groups[program].processes[program]

    def _mark(self, name: str) -> bytes:
        return processes.mark(self._launch, self._prefix + name)

    def _running(self) -> list[str]:
        return [name for name in self._attempts if name not in _NO_TASKS and self._process(name).pid]

    def _abort(self, cause: str, at: float | None = None) -> None:
        """End the running tasks, which are not to blame."""
        for name in self._running():
            self._aborted.setdefault(name, _End(_KILLED, at, ("", False, cause)))
            self.signal(name, signal.SIGKILL)

    def _end_of(self, code: int, at: float, diagnosed: diagnosis.Diagnosis) -> _End:
        host = self._run.host
        if self._supervisord.options.mood < SupervisorStates.RUNNING:  # so even 0 is no success
            cause = f"{host} is shutting down, or its supervisord was told to end"
            return _End(code or -signal.SIGTERM, None, ("", False, cause))
        if code and (cause := self._run.why_lost()):
            return _End(code, None, ("", False, cause))
        return _End(code, at, (*diagnosed, ""))

    def _watch_exit(self, name: str) -> None:
        # supervisord's own exit status is -1 for every signal, and its times are whole seconds.
        process = self._process(name)
        finish = process.finish

        def note_and_finish(pid: int, status: int) -> None:
            code, at = os.waitstatus_to_exitcode(status), time.monotonic()
            _signal_group(pid, signal.SIGKILL)  # children that the task left behind
            processes.kill(self._mark(name))
            was_told_to = process.killing
            finish(pid, status)  # which writes its last words to the log
            log = self._run.root / "logs" / f"{name}.log"
            diagnosed = diagnosis.of_exit(code, log, self._run.status_file(name), pid)
            self._exits[name] = (code and self._aborted.get(name)) or self._end_of(code, at, diagnosed)
            self._on_exit(name, code, was_told_to)

        process.finish = note_and_finish

    def _on_exit(self, name: str, code: int, was_told_to: bool) -> None:
        pass


def _signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)
