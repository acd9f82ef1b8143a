"""Each worker adds up its own seconds, and sends them to the chief through the first ps."""

from __future__ import annotations

import threading
import time
from contextlib import contextmanager, suppress
from typing import Any, Iterator

import tensorflow.compat.v1 as tf

from trainer._distributed.cluster import ps_device
from trainer._timing.shares import Seconds

_SECONDS_BETWEEN_MESSAGES = 1.0


class Timesheet:
    def __init__(self, worker: int, workers: int) -> None:
        self._worker, self.workers = worker, workers
        self._totals: dict[int, Seconds] = {}  # the chief's has all workers; another's what is not yet sent
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._messenger: threading.Thread | None = None
        self._last_step_ended: float | None = None
        self._saving = 0.0
        if workers > 1:
            with tf.device(None), tf.device(ps_device(0)), tf.name_scope("timesheet"):
                self._row = tf.placeholder(tf.float64, [1 + len(Seconds._fields)])
                rows = tf.FIFOQueue(-1, tf.float64, self._row.shape, shared_name="timesheet")
                self._message = rows.enqueue(self._row) if worker else rows.dequeue_many(rows.size())

    def open(self, session: Any) -> None:
        """A thread carries the messages, since they may queue behind weights."""
        if self.workers > 1 and not self._messenger:
            self._messenger = threading.Thread(target=self._keep_in_touch, args=[session], daemon=True)
            self._messenger.start()

    def stepped(self, for_input: float, computing: float) -> None:
        """The first step does not count: TensorFlow prepares the graph in it."""
        now = time.monotonic()
        if self._last_step_ended is not None:
            self._add(
                self._worker, Seconds(now - self._last_step_ended, for_input, computing, self._saving, 1)
            )
        self._last_step_ended, self._saving = now, 0.0

    @contextmanager
    def saving(self) -> Iterator[None]:
        began = time.monotonic()
        try:
            yield
        finally:
            self._saving += time.monotonic() - began

    def totals(self) -> dict[int, Seconds]:
        with self._lock:
            return dict(self._totals)

    def close(self) -> None:
        """The chief closes after the others."""
        self._closed.set()
        if self._messenger:
            self._messenger.join()

    def _add(self, worker: int, seconds: Seconds) -> None:
        with self._lock:
            self._totals[worker] = self._totals.get(worker, Seconds()).plus(seconds)

    def _keep_in_touch(self, session: Any) -> None:
        closed = False
        while not closed:
            closed = self._closed.wait(_SECONDS_BETWEEN_MESSAGES)
            with suppress(tf.errors.OpError):  # training will tell of a lost ps
                self._send(session) if self._worker else self._receive(session)

    def _send(self, session: Any) -> None:
        with self._lock:
            unsent = self._totals.pop(self._worker, None)
        if unsent:
            session.run(self._message, {self._row: [self._worker, *unsent]})

    def _receive(self, session: Any) -> None:
        for worker, *seconds in session.run(self._message).tolist():
            self._add(int(worker), Seconds(*seconds))
