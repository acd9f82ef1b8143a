"""Simulated time, processes and threads. A thread runs until it waits, so a seed gives one order."""

import heapq
import itertools
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from greenlet import GreenletExit, getcurrent, greenlet

LONGEST_NAP = 3.0
_LONG_CALM, _NAP_IN_A_LONG_CALM = 130.0, 10.0

current: "Kernel"


class Process:
    def __init__(self, machine: Any, name: str, environ: dict[str, str]) -> None:
        self.machine, self.name, self.environ = machine, name, environ
        self.parent, self.pid = current.process, next(current.pids)
        self.code: int | None = None
        self.is_frozen, self.started_at = False, current.now
        self.handlers: dict[int, Callable[..., object]] = {}  # by signal
        self.on_exit: list[Callable[[], object]] = []
        machine.processes[self.pid] = self
        current.stir()

    def signal(self, number: int) -> None:
        if number == 9 or not (number in self.handlers or self.is_frozen):
            self.exit(-number)
        elif not self.is_frozen:
            current.after(0.01, lambda: self.handlers[number](number, None), self)

    def exit(self, code: int) -> None:
        """Its threads never run again, so no `finally` does."""
        if self.code is None:
            self.code = code
            del self.machine.processes[self.pid]
            current.stir()
            for react in self.on_exit:
                react()


class Kernel:
    def __init__(self, on_error: Callable[[BaseException], None]) -> None:
        global current
        current = self
        self.now = self._stirred_at = 0.0
        self.process: Any = None
        self.pids = itertools.count(100)
        self.on_error = on_error
        self._due: list[tuple[float, int, Callable[[], object], Process | None]] = []
        self._numbers = itertools.count()
        self._threads: dict[greenlet, None] = {}
        self._is_stopped = self._is_over = False

    def run(self) -> None:
        due = self._due
        while due and not self._is_stopped:
            self.now, _, act, process = heapq.heappop(due)
            if process is None or process.code is None:
                self.process = process
                act()

    def stop(self) -> None:
        self._is_stopped = True

    def close(self) -> None:
        self._is_over = True
        for thread in list(self._threads):
            with suppress(Exception):
                thread.parent = getcurrent()
                thread.throw()

    def after(self, seconds: float, act: Callable[[], object], process: Process | None = None) -> None:
        """Unless that process has ended by then. `act` must not wait."""
        heapq.heappush(self._due, (self.now + seconds, next(self._numbers), act, process))

    def start(self, work: Callable[[], object], process: Process | None) -> None:
        """A new thread, which runs at once."""

        def run() -> None:
            try:
                work()
            except Exception as error:
                self.on_error(error)
            finally:
                del self._threads[getcurrent()]

        thread, own = greenlet(run), self.process
        self._threads[thread], self.process = None, process
        thread.switch()
        self.process = own

    def stir(self) -> None:
        self._stirred_at = self.now

    def nap(self, seconds: float) -> float:
        """While nothing happens, the launcher's pauses get longer, as on a loaded host, to save time."""
        calm = self.now - self._stirred_at
        return max(seconds, min(2 * calm, LONGEST_NAP) if calm < _LONG_CALM else _NAP_IN_A_LONG_CALM)

    def wait(self, seconds: float | None, waiters: "deque[Callable[[], None]] | None" = None) -> None:
        """Until that time has passed, or what it puts among `waiters` is called."""
        if self._is_over:
            raise GreenletExit
        thread, process, is_waiting = getcurrent(), self.process, True

        def resume() -> None:
            nonlocal is_waiting
            if is_waiting:
                is_waiting = False
                if waiters and wake in waiters:
                    waiters.remove(wake)
                thread.parent = getcurrent()
                thread.switch()

        def wake() -> None:
            self.after(0, resume, process)

        if seconds is not None:
            self.after(seconds, resume, process)
        if waiters is not None:
            waiters.append(wake)
        thread.parent.switch()

    def end_if_killed(self) -> None:
        if self.process and self.process.code is not None:
            self.wait(None)


# What the launcher gets in place of `time`, `threading` and `concurrent.futures`.


class time:
    @staticmethod
    def monotonic() -> float:
        return current.now + current.process.machine.clock

    time = monotonic

    @staticmethod
    def sleep(seconds: float) -> None:
        current.wait(current.nap(seconds))


class Condition:
    """It needs no lock, since no other thread runs until this one waits."""

    def __init__(self) -> None:
        self._waiters: deque[Callable[[], None]] = deque()

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        pass

    def wait(self, seconds: float | None = None) -> None:
        current.wait(seconds and current.nap(seconds), self._waiters)

    def wait_for(self, holds: Callable[[], object], seconds: float | None = None) -> None:
        deadline = None if seconds is None else current.now + seconds
        while not holds() and (deadline is None or current.now < deadline - 1e-6):
            current.wait(deadline and deadline - current.now, self._waiters)

    def notify_all(self) -> None:
        while self._waiters:
            self._waiters.popleft()()


class Lock:
    def __init__(self) -> None:
        self._holders: list[greenlet] = []
        self._released = Condition()

    def __enter__(self) -> None:
        while self._holders and self._holders[0] is not getcurrent():
            self._released.wait()
        self._holders.append(getcurrent())

    def __exit__(self, *_: object) -> None:
        self._holders.pop()
        self._released.notify_all()


class Thread:
    def __init__(self, target: Callable[[], object] = list, daemon: bool = True) -> None:
        self._target, self._is_alive = target, False

    def start(self) -> None:
        self._is_alive = True
        current.start(self._run, current.process)
        current.end_if_killed()

    def is_alive(self) -> bool:
        return self._is_alive

    def _run(self) -> None:
        try:
            self._target()
        finally:
            self._is_alive = False


class threading:
    Condition, Lock, RLock, Thread = Condition, Lock, Lock, Thread


class Future:
    def __init__(self) -> None:
        self.done, self.value, self.error = False, None, None
        self.changed = Condition()

    def result(self) -> Any:
        self.changed.wait_for(lambda: self.done)
        if self.error:
            raise self.error
        return self.value


class ThreadPoolExecutor:
    """Of one thread, or of enough for all."""

    def __init__(self, threads: int) -> None:
        self._turn = Lock() if threads == 1 else Condition()

    def __enter__(self) -> "ThreadPoolExecutor":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def shutdown(self, wait: bool = True) -> None:
        pass

    def submit(self, work: Callable[..., Any], *arguments: object) -> Future:
        future = Future()

        def run() -> None:
            with self._turn:
                try:
                    future.value = work(*arguments)
                except Exception as error:
                    future.error = error
            future.done = True
            future.changed.notify_all()

        current.start(run, current.process)
        current.end_if_killed()
        return future

    def map(self, work: Callable[[Any], Any], items: Any) -> list[Any]:
        return [future.result() for future in [self.submit(work, item) for item in items]]


def wait(futures: list[Future], seconds: float) -> Future:
    """Without waiting, so that a supervisord serves one call at a time."""
    return futures[0]
