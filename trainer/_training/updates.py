"""The ways in which workers update the weights, behind one interface. local_steps.py has a third."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Callable, Iterator, Sequence

import tensorflow.compat.v1 as tf

from trainer._distributed.cluster import GO, NEVER_STALE, STOP, Lights, Member, ps_device, word_queue
from trainer._model.interface import Metrics
from trainer._training.descent import Descent
from trainer._training.positions import Positions
from trainer._training.rounds import Choice
from trainer._training.towers import Contribution


class Updates(ABC):
    """The chief calls `step` until it has had enough, then `halt`. The other workers call `follow`."""

    in_step: bool
    work: Any  # all that the chief computes in one step
    _stop: Any
    _meter: Callable[[Any, Any], Any] | None = None  # runs a batch's fetches in a session, and times them
    _accumulations: Sequence[Any] = ()  # the fetches of each batch of a step but the last

    @abstractmethod
    def step(self, session: Any) -> tuple[int, Metrics]:
        """Train once; return the global step after it, and the scores."""

    @abstractmethod
    def follow(self, session: Any, begin: Callable[[], None]) -> Iterator[None]:
        """Train as long as the chief says, calling `begin` first. Yield after each batch."""

    def _end_at(self, max_steps: int) -> None:
        """For the chief, before its first step."""
        self._max_steps = max_steps

    def _start(self, session: Any, step: int, reads_weights: Callable[[int], bool]) -> None:  # noqa: B027
        """For the chief, which says after which steps it will read the weights."""

    @property
    def _can_halt(self) -> bool:
        return True

    @property
    def _choice(self) -> Choice | None:
        """The latest of `local_steps: auto`."""
        return None

    def halt(self, session: Any) -> None:
        session.run(self._stop)

    def _compute(self, session: Any, fetches: Any, at_once: Any = ()) -> Any:
        """One step's batches. `at_once` runs with the first."""
        for each in [*self._accumulations, fetches]:
            values = self._meter(session, (each, at_once)) if self._meter else session.run((each, at_once))
            at_once = ()
        return values[0]


class Barrier(Updates):
    """Each step applies the mean of exactly one gradient from every worker.

    SyncReplicasOptimizer does not: it lets fast workers run ahead.
    """

    in_step = True

    def __init__(self, member: Member, descent: Descent, own: Contribution, positions: Positions) -> None:
        # The chief's word to each other worker: go, or stop.
        queues = {worker: word_queue(worker) for worker in range(1, member.worker_count)}
        self._go, self._stop = (
            tf.group([each.enqueue(word) for each in queues.values()]) for word in (GO, STOP)
        )
        self._word = None if member.is_chief else queues[member.index].dequeue()
        self._workers = member.worker_count
        self._offers: list[Any] = []
        gradients = [
            (self._mean_gradient(gradient, variable), variable) for gradient, variable in own.gradients
        ]
        means = {name: self._mean(score, ps_device(0), f"mean_{name}") for name, score in own.scores.items()}
        # Only the chief runs this, so only its batches move the statistics, and no two updates race.
        applied, readings = descent.apply(gradients, own.statistics)
        with tf.control_dependencies([applied, *readings.values()]):
            step = (_count_step(), {**means, **readings}, positions.advance(list(range(self._workers))).op)
        self.work = (step, self._offers)
        self._accumulations = [
            (each, own.statistics if member.is_chief else ()) for each in own.accumulations
        ]

    def _mean(self, value: Any, device: str, name: str) -> Any:
        value = tf.convert_to_tensor(value)
        with tf.device(device):
            accumulator = tf.ConditionalAccumulator(value.dtype, value.shape, shared_name=name)
            self._offers.append(accumulator.apply_grad(value, local_step=NEVER_STALE))
            return accumulator.take_grad(self._workers)

    def _mean_gradient(self, gradient: Any, weight: Any) -> Any:
        """Of an embedding, only the rows that the batches used cross the network."""
        name = f"mean/{weight.op.name}"
        if not isinstance(gradient, tf.IndexedSlices) or weight.constraint:  # which needs all rows
            return self._mean(gradient, weight.device, name)
        rows, values = _each_row_once(gradient)
        with tf.device(weight.device):
            # Its own mean would divide each row by the number of workers that used it.
            accumulator = tf.SparseConditionalAccumulator(
                values.dtype, weight.shape, shared_name=name, reduction_type="SUM"
            )
            self._offers.append(accumulator.apply_grad(rows, values, local_step=NEVER_STALE))
            rows, values, _ = accumulator.take_grad(self._workers)
            rows.set_shape([None])
            values.set_shape([None, *weight.shape[1:]])
            return tf.IndexedSlices(values / self._workers, rows, tf.constant(weight.shape.as_list()))

    def step(self, session: Any) -> tuple[int, Metrics]:
        (global_step, scores, _), _ = self._compute(session, self.work, self._go)
        return int(global_step), scores

    def follow(self, session: Any, begin: Callable[[], None]) -> Iterator[None]:
        word = session.run(self._word)
        if word == GO:
            begin()
        while word == GO:
            self._compute(session, self._offers)
            yield
            word = session.run(self._word)


class Independent(Updates):
    """Each worker applies its own gradients as they come. One worker alone is a case of this."""

    in_step = False

    def __init__(
        self,
        member: Member,
        descent: Descent,
        own: Contribution,
        positions: Positions,
        max_steps: int,
        phase: str = "",
    ) -> None:
        self._go = self._stop = tf.no_op()
        if member.worker_count > 1:
            self._lights = Lights(phase)
            self._go, self._stop = self._lights.show[GO], self._lights.show[STOP]
        self._max_steps = max_steps
        self._others_started = False
        self._accumulations = [(each, own.statistics) for each in own.accumulations]
        applied, readings = descent.apply(own.gradients, own.statistics)
        with tf.control_dependencies([applied, *readings.values()]):
            self.work = (_count_step(), {**own.scores, **readings}, positions.advance([member.index]).op)
        # Only the chief can tell the last step, which depends on the checkpoint. This is not saved.
        self._last_step = tf.Variable(0, trainable=False, collections=[], name="last_step", dtype=tf.int64)

    def step(self, session: Any) -> tuple[int, Metrics]:
        global_step, scores, _ = self._compute(session, self.work)
        # The others start after the chief's first step, so that curves begin with that step.
        if not self._others_started and global_step < self._max_steps:
            self._last_step.load(self._max_steps, session)
            session.run(self._go)
            self._others_started = True
        return int(global_step), scores

    def follow(self, session: Any, begin: Callable[[], None]) -> Iterator[None]:
        if self._lights.await_word(session) == STOP:
            return
        last_step = session.run(self._last_step)
        begin()
        while True:
            (global_step, _, _), told_to_stop = self._compute(session, (self.work, self._lights.shown[STOP]))
            yield
            if told_to_stop or global_step >= last_step:
                return


def _each_row_once(gradient: Any) -> tuple[Any, Any]:
    """In rising order: the accumulator merges offers without checking that."""
    used = tf.cast(gradient.indices, tf.int64)
    order = tf.argsort(used)
    rows, places = tf.unique(tf.gather(used, order))
    return rows, tf.unsorted_segment_sum(tf.gather(gradient.values, order), places, tf.size(rows))


def _count_step() -> Any:
    return tf.assign_add(tf.train.get_global_step(), 1, use_locking=True)


def build(
    member: Member,
    sync: bool,
    descent: Descent,
    own: Contribution,
    positions: Positions,
    max_steps: int,
    phase: str = "",
) -> Updates:
    if sync and member.worker_count > 1:
        return Barrier(member, descent, own, positions)
    return Independent(member, descent, own, positions, max_steps, phase)
