"""What a checkpoint holds so that it can go on with another number of workers."""

from __future__ import annotations

import logging
from typing import Any

import tensorflow.compat.v1 as tf

from trainer._data import gaps
from trainer._training.positions import Positions

log = logging.getLogger(__name__)

_ROOM_FOR_GAPS = 2048


class Resizing:
    """Make it after the model: TensorFlow 1.14 seeds an operation by the number of those before it."""

    def __init__(self, positions: Positions, workers: int, batch_size: int, sync: bool) -> None:
        self._positions, self._workers = positions, workers
        self._batch_size, self._sync = batch_size, sync
        self._gaps = _integers("input_gaps", [_ROOM_FOR_GAPS], gaps.END)
        self._examples_per_step = _integers("examples_per_step", [], 0)
        self.variables = [self._gaps, self._examples_per_step]  # which older checkpoints lack

    def resume(self, session: Any) -> None:
        """For the chief, before any worker begins."""
        before = self._positions._saved(session)
        self._positions.resume(session, self._sync)
        left = gaps.after(gaps.decoded(session.run(self._gaps)), before, self._positions._saved(session))
        self._gaps.load(gaps.encoded(left, _ROOM_FOR_GAPS), session)
        earlier, now = int(session.run(self._examples_per_step)), self._per_step(self._workers)
        self._examples_per_step.load(now, session)
        if before:
            self._tell(len(before), earlier or self._per_step(len(before)), now)

    def read_gaps(self, session: Any) -> list[list[int]]:
        return gaps.decoded(session.run(self._gaps))

    def _per_step(self, workers: int) -> int:
        return self._batch_size * (workers if self._sync else 1)

    def _tell(self, earlier_workers: int, earlier: int, now: int) -> None:
        workers = f"{self._workers} worker{'s' * (self._workers > 1)}"
        workers += f" in place of {earlier_workers}" * (earlier_workers != self._workers)
        change = f"stays at {now}" if earlier == now else f"goes from {earlier} to {now}"
        log.info("with %s, the batch of a step %s examples", workers, change)


def _integers(name: str, shape: list[int], value: int) -> Any:
    return tf.get_variable(name, shape, tf.int64, tf.constant_initializer(value), trainable=False)
