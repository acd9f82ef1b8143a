"""One worker's stopwatch, around the Estimator's steps."""

from __future__ import annotations

import time
from typing import Any

import tensorflow.compat.v1 as tf

from trainer._timing.stopwatch import Stopwatch
from trainer._timing.timesheet import Timesheet


class Timing(tf.train.SessionRunHook):  # type: ignore[misc]
    def __init__(self, timesheet: Timesheet) -> None:
        self._timesheet = timesheet

    def build(self, cpu: str, spec: Any) -> None:
        self._stopwatch = Stopwatch(cpu, spec.loss, [spec.train_op])

    def before_run(self, context: Any) -> Any:
        self._began = time.monotonic()
        return tf.train.SessionRunArgs(self._stopwatch.fetches)

    def after_run(self, context: Any, values: Any) -> None:
        self._timesheet.stepped(*self._stopwatch.read(values.results, time.monotonic() - self._began))
