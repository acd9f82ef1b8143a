"""Each worker's position in the stream of examples, saved with the weights."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from trainer._data.order import resume_positions

# A fixed shape lets a checkpoint resume with another number of workers.
_MOST_WORKERS = 1024
_UNUSED = -1


class Positions:
    def __init__(self, workers: int, batch_size: int) -> None:
        self._workers = workers
        self._stride = workers * batch_size
        self._variable = tf.get_variable(
            "input_positions", [_MOST_WORKERS], tf.int64, tf.constant_initializer(_UNUSED), trainable=False
        )

    def of(self, worker: int) -> Any:
        return self._variable[worker]

    def examples_seen(self) -> Any:
        """By all workers together, in all attempts."""
        with tf.device(self._variable.device):
            return tf.reduce_sum(self._variable[: self._workers]) // self._workers

    def advance(self, workers: list[int]) -> Any:
        strides = tf.constant([self._stride] * len(workers), tf.int64)
        return tf.scatter_add(self._variable, workers, strides, use_locking=True)

    def resume(self, session: Any, in_step: bool) -> None:
        self._load(session, resume_positions(self._saved(session), self._workers, in_step))

    def _saved(self, session: Any) -> list[int]:
        return [int(position) for position in session.run(self._variable) if position != _UNUSED]

    def _load(self, session: Any, positions: list[int]) -> None:
        self._variable.load(positions + [_UNUSED] * (_MOST_WORKERS - len(positions)), session)
