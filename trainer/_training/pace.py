"""One worker's own speed, kept in a file for whoever asks how the run is doing."""

from __future__ import annotations

import logging
import os
import threading
import time
from collections import deque
from contextlib import suppress
from pathlib import Path
from typing import Callable

from _tfherd_shared.files import write_whole

log = logging.getLogger(__name__)

_RECENT_SECONDS = 5.0
_SECONDS_BETWEEN_WRITES = 1.0
_SECONDS_BETWEEN_LINES = 10.0


class Pace:
    def __init__(self, batch_size: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.batches = 0
        self._batch_size, self._clock = batch_size, clock
        self._marks = deque([clock()])  # the ends of the recent batches, after the start of the first
        self._lock = threading.Lock()
        self._next_line = clock()
        self._closed = threading.Event()
        self._writer: threading.Thread | None = None

    def start(self) -> None:
        """Time from now on. A thread writes the file, so that a worker that is stuck shows it."""
        self._marks = deque([self._clock()])
        path = os.environ.get("TFHERD_PACE")
        if path:
            self._writer = threading.Thread(target=self._keep_writing, args=[Path(path)], daemon=True)
            self._writer.start()

    def count_batch(self) -> None:
        now = self._clock()
        self.batches += 1
        with self._lock:
            self._marks.append(now)
            while self._marks[1] <= now - _RECENT_SECONDS:
                self._marks.popleft()

    def examples_per_second(self) -> float:
        with self._lock:
            batches, first, last = len(self._marks) - 1, self._marks[0], self._marks[-1]
        if first == last:
            return 0.0
        # The wait for the next batch counts only once it is overdue, or slow steps would make this swing.
        overdue = max(0.0, self._clock() - last - (last - first) / batches)
        return batches * self._batch_size / (last - first + overdue)

    def line_is_due(self) -> bool:
        if self._clock() < self._next_line:
            return False
        self._next_line = self._clock() + _SECONDS_BETWEEN_LINES
        return True

    def tell_if_due(self) -> None:
        if self.line_is_due():
            log.info("batch %d: %.0f examples/s", self.batches, self.examples_per_second())

    def close(self) -> None:
        self._closed.set()
        if self._writer:
            self._writer.join()

    def _keep_writing(self, path: Path) -> None:
        closed = False
        while not closed:
            closed = self._closed.wait(_SECONDS_BETWEEN_WRITES)
            with suppress(OSError):  # not worth a run
                write_whole(path, f"{self.examples_per_second():.2f}\n".encode())
