"""One run's tasks on this host, as programs of supervisord: the calls that the keeper makes about them."""

import os
import signal
import time
from contextlib import suppress
from typing import Any

from _tfherd_shared import task_status
from _tfherd_shared.records import Document
from launcher._store.run_folder import RunFolder
from launcher._supervisor import diagnosis, processes
from launcher._supervisor.mirror import Receiver

KEEPER, ON_END = "keeper", "on_end"


class Tasks:
    def __init__(self, supervisord: Any, run: RunFolder, prefix: str = "") -> None:
        """`prefix` comes before the name of each task's program."""
        self._supervisord, self._run, self._prefix = supervisord, run, prefix
        self._attempts: dict[str, int] = {}
        self._exits: dict[str, tuple[int, float, diagnosis.Diagnosis]] = {}
        self._launch = run.launch()["launch"]
        self._mirror = Receiver(run)

    def start(self, name: str, attempt: int) -> bool:
        """Spawn a program, once per attempt however often the call is repeated."""
        if self._attempts.get(name) != attempt and not self._process(name).pid:
            self._attempts[name] = attempt
            self.restart(name)
        return True

    def restart(self, name: str) -> bool:
        """Within its attempt."""
        process = self._process(name)
        if not process.pid:
            self._exits.pop(name, None)
            for ending in ("", task_status.UNCAUGHT):
                with suppress(OSError):
                    os.unlink(f"{self._run.status_file(name)}{ending}")
            if process.spawn() is None:
                process.give_up()
                self._exits[name] = (127, time.monotonic(), diagnosis.Diagnosis("it could not be spawned"))
        return True

    def signal(self, name: str, number: int) -> bool:
        if pid := self._process(name).pid:
            _signal_group(pid, number)
        return True

    def report(self, attempt: int, is_stalling: bool = False) -> dict[str, Document]:
        """The tasks spawned in this attempt. Ends are told as ages, since hosts' clocks differ."""
        self._supervisord.reap()
        now = time.monotonic()
        spawned = [
            name
            for name, number in self._attempts.items()
            if number == attempt and name not in (KEEPER, ON_END)
        ]
        asks = bool(self._mirror.requests())
        report: dict[str, Document] = {
            name: {
                "frozen": is_stalling and processes.is_frozen(self._mark(name)),
                "asks": asks,
            }
            for name in spawned
        }
        for name, (code, at, diagnosed) in self._exits.items():
            if name in report:
                report[name] = {"code": code, "age": now - at, "diagnosis": list(diagnosed)}
        return report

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
        return [name for name in self._attempts if name not in (KEEPER, ON_END) and self._process(name).pid]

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
            self._exits[name] = (code, at, diagnosis.of_exit(code, log, self._run.status_file(name), pid))
            self._on_exit(name, code, was_told_to)

        process.finish = note_and_finish

    def _on_exit(self, name: str, code: int, was_told_to: bool) -> None:
        pass


def _signal_group(leader: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, number)
