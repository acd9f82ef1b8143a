"""The training loop, for any model, alone or in a cluster."""

from __future__ import annotations

import argparse
import logging
import math
import time
from functools import partial
from typing import Any, Callable

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._base import faults
from trainer._base.errors import Diverged, check_finite
from trainer._base.files import make_folder
from trainer._checkpoint import damage
from trainer._checkpoint.saving import Best, Checkpoints, pinned_saver
from trainer._distributed import cluster, parts
from trainer._distributed.cluster import Member, Roll
from trainer._distributed.handover import Handover
from trainer._model import weights
from trainer._model.interface import Feed, Metrics, Model
from trainer._timing.profile import Profile, TracedSession
from trainer._timing.stopwatch import Stopwatch
from trainer._timing.timesheet import Timesheet
from trainer._training import debugging, drawing, towers, updates
from trainer._training.descent import Descent
from trainer._training.local_steps import LocalSteps
from trainer._training.pace import Pace
from trainer._training.positions import Positions
from trainer._training.report import Report, passed
from trainer._training.resizing import Resizing
from trainer._training.stopping import StopRequest, _Interrupted
from trainer._training.time_report import TimeReport

log = logging.getLogger(__name__)

Family = Callable[[argparse.Namespace, Member], Model]


class Graph:
    """What every worker builds, in the same order, so that seeds and placement agree."""

    def __init__(self, member: Member, new_model: Callable[[], Model], flags: argparse.Namespace) -> None:
        tf.set_random_seed(flags.seed)
        with member.placement():
            self.global_step = tf.train.create_global_step()
            self.positions = Positions(member.worker_count, flags.batch_size)
            self.model = model = new_model()
            self.examples_per_step = flags.batch_size * (member.worker_count if flags.issync else 1)
            self._flags = flags
            self.max_steps = self._last_step(0, 0)
            start = self.positions.of(member.index)
            self._gaps: list[list[int]] = []
            self.feed = Feed(
                start, member.index, member.worker_count, flags.batch_size, flags.seed, self._gaps
            )
            with tf.device(member.cpu), tf.name_scope("input"):
                self.start_input, batch = model.build_input(self.feed)
            self.descent = Descent(flags, model, self.positions)
            own = towers.build(
                model,
                self.feed,
                batch,
                member.towers,
                self.descent.loss_scale,
                flags.fp16_wire and not member._has_own_copy,
            )
            averages = member._has_own_copy and member.worker_count > 1
            with tf.name_scope("update/"):
                self.updates = (
                    LocalSteps(member, model, self.descent, own, self.positions, flags)
                    if averages
                    else updates.build(
                        member, flags.issync, self.descent, own, self.positions, self.max_steps
                    )
                )
            with tf.name_scope("roll"):
                self.roll = Roll(member.index, member.worker_count, member.ps_count)
                self.examples_seen = self.positions.examples_seen()
            self._resizing = Resizing(self.positions, member.worker_count, flags.batch_size, flags.issync)
            self._validation_owed = tf.Variable(False, False, name="validation_owed")  # by a stop
            self._optional = [*self.descent.optional, *self._resizing.variables, self._validation_owed]
        self._has_traffic = averages or not member._has_own_copy
        if self._has_traffic:
            parts.check_sizes(tf.global_variables())
        self._handover = Handover(member, self.descent.state) if averages else None
        self._timesheet = Timesheet(member.index, member.worker_count)
        gradients = [getattr(each, "values", each) for each, _ in own.gradients]
        self._stopwatch = Stopwatch(member.cpu, own.scores["loss"], gradients)
        self.updates._meter = self._timed

    def _hand_over(self, session: Any) -> None:
        if self._handover:
            self._handover.run(session)

    def _timed(self, session: Any, fetches: Any) -> Any:
        began = time.monotonic()
        values, times = session.run((fetches, self._stopwatch.fetches))
        self._timesheet.stepped(*self._stopwatch.read(times, time.monotonic() - began))
        return values

    def _last_step(self, step: int, seen: int) -> int:
        """Epochs are counted in examples, since the steps so far may have had other batches."""
        if not self._flags.epochs:
            return int(self._flags.max_steps)
        left = max(0, self._flags.epochs * self.model.examples - seen)
        steps: int = math.ceil(left / self.examples_per_step)
        return step + steps

    def _begin_input(self, session: Any) -> None:
        self._gaps[:] = self._resizing.read_gaps(session)
        session.run(self.start_input)


def train(flags: argparse.Namespace, family: Family) -> int:
    """Play this task's part, and return the process's exit code."""
    member = Member(flags)
    if member.is_ps:
        cluster.serve(member.session(), member.index)
        return 0
    graph = Graph(member, partial(family, flags, member), flags)
    pace = Pace(flags.batch_size)
    with faults.explained(flags.dataset_dir):
        if member.is_chief:
            return Chief(member, family, graph, flags).lead(pace)
        return _follow(member, graph, pace)


def _follow(member: Member, graph: Graph, pace: Pace) -> int:
    session = member.session()
    graph.roll.join(session)
    log.info("worker %d has joined", member.index)

    def begin() -> None:
        graph._hand_over(session)
        graph._begin_input(session)
        graph._timesheet.open(session)
        pace.start()

    for _ in graph.updates.follow(session, begin):
        pace.count_batch()
        pace.tell_if_due()
    pace.close()
    graph._timesheet.close()
    log.info("worker %d is done, after %d batches", member.index, pace.batches)
    graph.roll.leave(session)
    return 0


class _Unsplit:
    """The graph of one process alone, so that first weights and checkpoints are the same with any ps."""

    def __init__(self, member: Member, family: Family, flags: argparse.Namespace) -> None:
        alone, self._config = member.on_its_own(), member.local_config
        with tf.Graph().as_default() as self._graph:
            self._weights = Graph(alone, partial(family, flags, alone), flags).model.weights
            self.meta_graph: bytes = pinned_saver(alone.cpu, 1).export_meta_graph().SerializeToString()

    def first_weights(self) -> dict[str, Any]:
        with tf.Session(graph=self._graph, config=self._config) as session:
            session.run([weight.initializer for weight in self._weights])
            return parts.read(session, self._weights)


class Chief:
    """Worker 0: it trains too, and is the only one to report scores, validate and save."""

    def __init__(self, member: Member, family: Family, graph: Graph, flags: argparse.Namespace) -> None:
        self._graph, self._flags = graph, flags
        self._is_choosing = flags.local_steps == "auto" and member.worker_count > 1
        model, folder = graph.model, make_folder(flags.model_dir, "model_dir")
        about = {"kind": flags.kind, **model.describe()}
        self._checkpoints = Checkpoints(folder, member.cpu, {"optimizer": flags.optimizer, **about})
        unsplit = _Unsplit(member, family, flags) if any(map(parts.is_part, model.weights)) else None
        if unsplit:
            self._checkpoints.meta_graph = unsplit.meta_graph
        self._validation = model.validation(member.local_config)
        self._best = self._validation and Best(folder / "best", self._validation, about)
        with tf.device(member.cpu):
            self._samples = model.build_samples(graph.feed)
        log.info("TensorFlow %s; ps: %d, workers: %d", tf.__version__, member.ps_count, member.worker_count)
        parameters = sum(weight.shape.num_elements() for weight in model.trained)
        log.info("%s has %s trainable parameters", model.name, f"{parameters:,}")

        self._session = member.session()
        damage.remove_unfinished(folder)
        notes = damage.fall_back(folder)
        if not self._checkpoints.restore(self._session, graph._optional):
            notes = self._initialise(unsplit)
        graph._resizing.resume(self._session)
        graph._begin_input(self._session)
        if member.worker_count > 1:
            log.info("waiting for the other workers")
        graph.roll.join(self._session)
        log.info("all workers have joined")

        self._first_step = int(self._session.run(graph.global_step))
        self._first_seen = int(self._session.run(graph.examples_seen))
        graph.max_steps = graph._last_step(self._first_step, self._first_seen)
        graph.updates._end_at(graph.max_steps)
        if self._first_step and flags.epochs:
            done = self._epochs(self._first_step)
            log.info("%.2f of %d epochs are done; the last step is %d", done, flags.epochs, graph.max_steps)
        drawn = drawing.of_step(graph.updates.work, graph.descent.state)
        self._report = Report(
            folder, drawn, self._first_step, graph.max_steps, graph.examples_per_step, notes
        )
        self._time_report = TimeReport(
            graph._timesheet, self._report, flags, graph.updates.in_step, graph._has_traffic
        )
        self._profile = Profile(folder, flags.profile_steps, graph.max_steps - self._first_step)
        self._debugger = debugging.Debugger(self._session)
        if flags.debug and debugging.in_a_terminal():
            self._debugger = debugging.Interactive(self._session)
        elif flags.debug:
            self._debugger = debugging.Dumps(
                self._session, folder / "debug", member, partial(family, flags, member), graph.feed, model
            )

    def lead(self, pace: Pace) -> int:
        stop = StopRequest()
        try:
            step = self._conclude(self._train(pace, stop))
        except Diverged:
            self._debugger.finish(diverged=True)
            raise
        self._debugger.finish(diverged=False)
        self._report.close()
        self._graph.roll.dismiss_ps(self._session)
        return stop.exit_code(step, self._graph.max_steps)

    def _initialise(self, unsplit: _Unsplit | None) -> dict[str, list[str]]:
        """Returns what the user should be told."""
        graph = self._graph
        self._session.run(tf.global_variables_initializer())
        if unsplit:
            weights.assign(self._session, graph.model.weights, unsplit.first_weights())
        told = graph.model.begin(self._session)
        self._session.run([each.initializer for each in graph.descent.optional])  # averages begin there
        return {"finetune": told} if told else {}

    def _train(self, pace: Pace, stop: StopRequest) -> Metrics:
        """Returns the last step's scores."""
        flags, step, max_steps = self._flags, self._first_step, self._graph.max_steps
        scores: Metrics = {}
        if step < max_steps and self._session.run(self._graph._validation_owed):
            self._examine_unless_stopped(step, stop)
        if step < max_steps:
            self._graph._hand_over(self._session)
            self._graph.updates._start(self._session, step, self._reads_weights_after)
            self._graph._timesheet.open(self._session)
        pace.start()
        while step < max_steps:
            previous = step
            step, scores = self._step(step + 1)
            pace.count_batch()
            check_finite("loss", scores["loss"], step)
            if step >= max_steps:
                break
            if stop.signal and self._graph.updates._can_halt:
                if self._validation_is_due(previous, step):
                    self._graph._validation_owed.load(True, self._session)
                break
            self._report.stepped(step)
            if previous == self._first_step or passed(flags.log_frequency, previous, step):
                self._report.trained(step, scores)
            if passed(flags.save_steps, previous, step):
                self._save(step)
            if self._validation_is_due(previous, step):
                self._examine_unless_stopped(step, stop)
        pace.close()
        return scores

    def _step(self, number: int) -> tuple[int, Metrics]:
        self._debugger.before(number)
        session = self._debugger.session
        step, scores = self._graph.updates.step(
            TracedSession(session, self._profile) if self._profile.options else session
        )
        self._profile.stepped(step)
        choice = self._graph.updates._choice
        if choice:
            self._report._chose(choice)
        self._time_report.update(step, may_advise=bool(choice) or not self._is_choosing)
        return step, scores

    def _reads_weights_after(self, step: int) -> bool:
        saves = step >= self._graph.max_steps or passed(self._flags.save_steps, step - 1, step)
        return saves or self._validation_is_due(step - 1, step)

    def _epochs(self, step: int) -> float:
        seen = self._first_seen + (step - self._first_step) * self._graph.examples_per_step
        return float(seen / self._graph.model.examples)

    def _validation_is_due(self, previous: int, step: int) -> bool:
        if self._graph.model.validates_by_epoch:
            return int(self._epochs(step)) > int(self._epochs(previous))
        return passed(self._flags.steps_to_val, previous, step)

    def _conclude(self, scores: Metrics) -> int:
        graph, session = self._graph, self._session
        graph.updates.halt(session)
        graph.roll.leave(session)
        step = int(session.run(graph.global_step))  # async workers may have finished a step since
        self._report.stepped(step)
        self._profile.write()
        graph._timesheet.close()
        self._time_report.update(step, is_last=True)
        if scores:
            self._report.trained(step, scores)
        self._save(step)
        if step >= graph.max_steps:
            self._examine(step)
        return step

    def _save(self, step: int) -> None:
        with self._report.busy(), self._graph._timesheet.saving():
            self._checkpoints.save(self._session, step)

    def _examine(self, step: int, after_each_batch: Callable[[], None] | None = None) -> None:
        with self._report.busy(), self._graph._timesheet.saving():
            self._illustrate_and_validate(step, after_each_batch or self._report.alive)

    def _examine_unless_stopped(self, step: int, stop: StopRequest) -> None:
        """A stop does not wait for a validation. The resumed run makes up for it."""

        def after_each_batch() -> None:
            self._report.alive()
            if stop.signal:
                raise _Interrupted

        owed = False
        try:
            self._examine(step, after_each_batch)
        except _Interrupted:
            owed = True
        self._graph._validation_owed.load(owed, self._session)

    def _illustrate_and_validate(self, step: int, after_each_batch: Callable[[], None]) -> None:
        samples = self._session.run(self._samples)
        trained = parts.read(self._session, self._graph.model.trained)
        if not all(np.isfinite(value).all() for value in trained.values()):
            raise Diverged(f"The weights hold NaN or infinity at step {step}.")
        self._report.illustrated(step, samples, trained)
        if self._validation and self._best:
            evaluated = self._graph.descent.for_evaluation(self._session)
            weights.assign(self._validation.session, self._validation.weights, evaluated)
            scores = self._validation.scores(after_each_batch)
            check_finite("validation loss", scores["loss"], step)
            self._report.validated(step, scores)
            self._best.offer(step, max(1, round(self._epochs(step))), scores["loss"], scores)
