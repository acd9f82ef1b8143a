"""The training graph, for any model, alone or in a cluster."""

from __future__ import annotations

import argparse
import math
import time
from functools import partial
from typing import Any, Callable

import tensorflow.compat.v1 as tf

from trainer._distributed import local_copies, parts
from trainer._distributed.cluster import Member, Roll
from trainer._distributed.handover import Handover
from trainer._model.interface import Feed, Model
from trainer._timing.stopwatch import Stopwatch
from trainer._timing.timesheet import Timesheet
from trainer._training import accumulation, towers, updates
from trainer._training.descent import Descent
from trainer._training.local_steps import LocalSteps
from trainer._training.positions import Positions
from trainer._training.resizing import Resizing
from trainer._training.towers import Contribution


class Graph:
    """What every worker builds, in the same order, so that seeds and placement agree.

    A run with a thaw has two phases, each with its own step. All workers go through them in order.
    """

    def __init__(self, member: Member, new_model: Callable[[], Model], flags: argparse.Namespace) -> None:
        self._member, self._flags = member, flags
        self._own_examples = flags.batch_size * flags.accumulate  # in a step
        tf.set_random_seed(flags.seed)
        with member.placement():
            self.global_step = tf.train.create_global_step()
            self.positions = Positions(member.worker_count, self._own_examples)
            self.model = model = new_model()
            self.examples_per_step = self._own_examples * (member.worker_count if flags.issync else 1)
            self.max_steps = self._last_step(0, 0)
            start = self.positions.of(member.index)
            self._gaps: list[list[int]] = []
            self.feed = Feed(
                start, member.index, member.worker_count, flags.batch_size, flags.seed, self._gaps
            )
            with tf.device(member.cpu), tf.name_scope("input"):
                self.start_input, batch = model.build_input(self.feed)
            self.descent = Descent(flags, model, self.positions)
            phases = [self._phase(batch, is_thawed=False)]
            if flags.freeze_epochs:
                with tf.device(member.cpu):  # Keras tells the losses of two calls apart by their inputs
                    batch = tf.nest.map_structure(tf.identity, batch)
                phases.append(self._phase(batch, is_thawed=True))
            with tf.name_scope("roll"):
                self.roll = Roll(member.index, member.worker_count, member.ps_count)
                self.examples_seen = self.positions.examples_seen()
            self._resizing = Resizing(self.positions, member.worker_count, self._own_examples, flags.issync)
            self._validation_owed = tf.Variable(False, False, name="validation_owed")  # by a stop
            self._optional = [*self.descent.optional, *self._resizing.variables, self._validation_owed]
        self._has_traffic = member._averages_copies or not member._has_own_copy
        if self._has_traffic:
            parts.check_sizes(tf.global_variables())
        self._handover = Handover(member, self.descent.state) if member._averages_copies else None
        self._timesheet = Timesheet(member.index, member.worker_count)
        for own, way in phases:
            gradients = [getattr(each, "values", each) for each, _ in own.gradients]
            way._meter = partial(self._timed, Stopwatch(member.cpu, own.scores["loss"], gradients))
        self._starts = [own.start for own, _ in phases]
        self._phases = [way for _, way in phases]
        self.updates = self._phases[0]  # of the phase under way

    def _phase(self, batch: Any, is_thawed: bool) -> tuple[Contribution, updates.Updates]:
        member, flags, descent = self._member, self._flags, self.descent
        since, name = tf.get_default_graph().version, "_thawed" * is_thawed

        def locally(own: Contribution) -> Contribution:
            if own.frozen:
                own = own._replace(
                    start=[local_copies.read_from_copies(list(own.frozen), member._home, since)]
                )
            return accumulation.over(flags.accumulate, own, member._home) if flags.accumulate > 1 else own

        halves = flags.fp16_wire and not member._has_own_copy
        own = towers.build(
            self.model,
            self.feed,
            batch,
            member.towers,
            descent.loss_scale,
            halves,
            descent._frozen,
            is_thawed,
            locally,
        )
        with tf.name_scope("update/"):
            if member._averages_copies:
                return own, LocalSteps(member, self.model, descent, own, self.positions, flags, name)
            return own, updates.build(
                member, flags.issync, descent, own, self.positions, self.max_steps, name
            )

    def _hand_over(self, session: Any) -> None:
        """Once on each worker, before its first step."""
        if self._handover:
            self._handover.run(session)
        if any(self._starts):
            session.run(self._starts)

    def _timed(self, stopwatch: Stopwatch, session: Any, fetches: Any) -> Any:
        began = time.monotonic()
        values, times = session.run((fetches, stopwatch.fetches))
        self._timesheet.stepped(*stopwatch.read(times, time.monotonic() - began))
        return values

    def _last_step(self, step: int, seen: int) -> int:
        if not self._flags.epochs:
            return int(self._flags.max_steps)
        return max(step, self._step_after(self._flags.epochs, step, seen))

    def _step_after(self, epochs: float, step: int, seen: int) -> int:
        """Epochs are counted in examples, since the steps so far may have had other batches."""
        steps: int = math.ceil((epochs * self.model.examples - seen) / self.examples_per_step)
        return step + steps

    def _begin_input(self, session: Any) -> None:
        self._gaps[:] = self._resizing.read_gaps(session)
        session.run(self.start_input)
