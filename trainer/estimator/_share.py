"""One worker's share of the stream of examples. Its position is saved with the Estimator's weights."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from trainer._training.positions import Positions
from trainer._training.resizing import Resizing
from trainer.estimator.place import Place


class Share(tf.train.SessionRunHook):  # type: ignore[misc]
    """The input reads `start` and `gaps` at its first batch. Run it before the workers are let go."""

    def __init__(self, place: Place, batch_size: int) -> None:
        self._place, self._batch_size = place, batch_size
        self.start = 0
        self.gaps: list[list[int]] = []

    def build(self) -> Any:
        """After the model. Returns the operation that moves this worker on by a batch."""
        known = len(tf.global_variables())
        self._positions = Positions(self._place.workers, self._batch_size)
        self._resizing = Resizing(self._positions, self._place.workers, self._batch_size, sync=False)
        self.variables = tf.global_variables()[known:]
        return self._positions.advance([self._place.worker]).op

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._place.job == "chief":
            self._resizing.resume(session)
            seen = int(session.run(tf.train.get_global_step(session.graph))) * self._batch_size
            if not any(self._positions._saved(session)):  # an older checkpoint has only its step
                self._positions._load(session, [seen] * self._place.workers)
        self.start = self._positions._saved(session)[self._place.worker]
        self.gaps[:] = self._resizing.read_gaps(session)
