"""The flag `local_steps`: each worker trains its own copy, and the copies are averaged now and then."""

from __future__ import annotations

import argparse
import time
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Callable, Iterator

import tensorflow.compat.v1 as tf

from trainer._distributed.averaging import Averaging
from trainer._distributed.cluster import Member, ps_device
from trainer._model.interface import Metrics, Model
from trainer._training.descent import Descent
from trainer._training.positions import Positions
from trainer._training.rounds import Choice, Order, Rounds, Timer, Timing
from trainer._training.towers import Contribution
from trainer._training.updates import Updates, _count_step

_STOP = Order(False, 0, False)


class LocalSteps(Updates):
    """All take the same steps, by the chief's orders, so each can count steps and examples for itself."""

    in_step = True

    def __init__(
        self,
        member: Member,
        model: Model,
        descent: Descent,
        own: Contribution,
        positions: Positions,
        flags: argparse.Namespace,
        phase: str = "",
    ) -> None:
        self._local_steps = flags.local_steps
        everyone = list(range(member.worker_count))
        applied, readings = descent.apply(own.gradients, own.statistics)
        with tf.control_dependencies([applied, *readings.values()]):
            self.work = (_count_step(), {**own.scores, **readings}, positions.advance(everyone).op)
        trained = [weight for _, weight in own.gradients]
        self._accumulations = [(each, own.statistics) for each in own.accumulations]
        accounted_for = {*trained, *own.frozen}
        others = [weight for weight in model.weights if weight not in accounted_for]
        self._averaging = Averaging(member, trained, others, flags.fp16_wire, phase)

        self._order = tf.placeholder(tf.int64, [len(_STOP)])
        self._timing = tf.placeholder(tf.float64, [len(Timing._fields)])
        rate = tf.zeros([]) if model._rate is None else model._rate  # the chief's goes with each order
        with tf.device(ps_device(0)):
            orders = [
                tf.FIFOQueue(1, [tf.int64, tf.float32], shared_name=f"orders_{n}") for n in everyone[1:]
            ]
            timings = tf.FIFOQueue(-1, tf.float64, self._timing.shape, shared_name="timings")
            if member.is_chief:
                self._orders = tf.group([queue.enqueue([self._order, rate]) for queue in orders])
                self._timings = timings.dequeue_many(len(orders))
            else:
                order, chiefs_rate = orders[member.index - 1].dequeue()
                self._timings = timings.enqueue(self._timing)
        if not member.is_chief:
            with tf.control_dependencies([] if model._rate is None else [rate.assign(chiefs_rate)]):
                self._orders = tf.identity(order)

        self._background = ThreadPoolExecutor(1)
        self._under_way: Future[tuple[float, list[Timing]]] | None = None
        self._rounds: Rounds | None = None
        self._steps_left, self._settles = 0, False
        self._timer, self._paused = Timer(), 0.0

    def _start(self, session: Any, step: int, reads_weights: Callable[[int], bool]) -> None:
        self._rounds = Rounds(self._local_steps, step, reads_weights)
        session.run(self._averaging.begin)

    @property
    def _can_halt(self) -> bool:
        return not self._steps_left

    @property
    def _choice(self) -> Choice | None:
        return self._rounds.choice if self._rounds else None

    def step(self, session: Any) -> tuple[int, Metrics]:
        assert self._rounds
        if not self._steps_left:
            order = self._rounds.order(self._timer.timing.step)
            session.run(self._orders, {self._order: order})
            self._take(session, order)
        return self._train(session)

    def halt(self, session: Any) -> None:
        if self._rounds and self._rounds.last_order():
            session.run(self._orders, {self._order: self._rounds.last_order()})
            self._settle(session)
        session.run(self._orders, {self._order: _STOP})

    def follow(self, session: Any, begin: Callable[[], None]) -> Iterator[None]:
        order = Order(*session.run(self._orders))
        if order != _STOP:
            begin()
            session.run(self._averaging.begin)
        while order != _STOP:
            self._take(session, order)
            while self._steps_left:
                self._train(session)
                yield
            if not order.steps:
                self._settle(session)
            order = Order(*session.run(self._orders))

    def _take(self, session: Any, order: Order) -> None:
        self._steps_left, self._settles = order.steps, order.settles
        if order.exchanges:
            self._begin_exchange(session)

    def _train(self, session: Any) -> tuple[int, Metrics]:
        began, is_exchanging = time.monotonic(), bool(self._under_way and not self._under_way.done())
        global_step, scores, _ = self._compute(session, self.work)
        self._timer.stepped(time.monotonic() - began, is_exchanging)
        self._steps_left -= 1
        if self._settles and not self._steps_left:
            self._settle(session)
        return int(global_step), scores

    def _settle(self, session: Any) -> None:
        self._begin_exchange(session)
        self._end_exchange(session, beside_steps=False)

    def _begin_exchange(self, session: Any) -> None:
        def exchange(own: Timing) -> tuple[float, list[Timing]]:
            began = time.monotonic()
            _, rows = session.run((self._averaging.exchange, self._timings), {self._timing: own})
            others = [] if rows is None else [Timing(*row) for row in rows.tolist()]
            return time.monotonic() - began, [own, *others]

        self._end_exchange(session, beside_steps=True)
        self._paused = _seconds(session, self._averaging.snapshot)
        self._under_way = self._background.submit(exchange, self._timer.timing)

    def _end_exchange(self, session: Any, beside_steps: bool) -> None:
        if self._under_way:
            (seconds, of_workers), self._under_way = self._under_way.result(), None
            paused = self._paused + _seconds(session, self._averaging.correct)
            self._timer.exchanged(seconds, paused, beside_steps)
            if self._rounds:
                self._rounds.note(of_workers)


def _seconds(session: Any, operation: Any) -> float:
    began = time.monotonic()
    session.run(operation)
    return time.monotonic() - began
