"""The training loop, for any model, alone or in a cluster."""

from __future__ import annotations

import argparse
import logging
from functools import lru_cache, partial
from typing import Any, Callable

import numpy as np
import tensorflow.compat.v1 as tf

from _tfherd_shared.flag_rules import Criterion
from trainer._base import faults
from trainer._base.errors import CannotTrain, Diverged, check_finite
from trainer._base.files import make_folder
from trainer._checkpoint import damage
from trainer._checkpoint.saving import Best, Checkpoints, pinned_saver
from trainer._distributed import cluster, parts
from trainer._distributed.cluster import Member
from trainer._model import weights
from trainer._model.interface import Metrics, Model, Training
from trainer._timing.profile import Profile, TracedSession
from trainer._training import debugging, drawing
from trainer._training.graph import Graph
from trainer._training.pace import Pace
from trainer._training.report import Report, passed
from trainer._training.stopping import StopRequest, _Interrupted
from trainer._training.time_report import TimeReport

log = logging.getLogger(__name__)

Family = Callable[[argparse.Namespace, Member], Model]


def train(flags: argparse.Namespace, family: Family) -> int:
    """Play this task's part, and return the process's exit code."""
    member = Member(flags)
    if member.is_ps:
        cluster.serve(member.session(), member.index)
        return 0
    graph = Graph(member, partial(family, flags, member), flags)
    pace = Pace(graph._own_examples)
    with faults.explained(flags.dataset_dir):
        if member.is_chief:
            return Chief(member, family, graph, flags).lead(pace)
        return _follow(member, graph, pace)


def _follow(member: Member, graph: Graph, pace: Pace) -> int:
    session = member.session()
    graph.roll.join(session)
    log.info("worker %d has joined", member.index)

    @lru_cache(None)  # in the first phase that has a step
    def begin() -> None:
        graph._hand_over(session)
        graph._begin_input(session)
        graph._timesheet.open(session)
        pace.start()

    for phase in graph._phases:
        for _ in phase.follow(session, begin):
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
        self._callbacks = model._callbacks(member)
        self._checkpoints = Checkpoints(folder, member.cpu, {"optimizer": flags.optimizer, **about})
        unsplit = _Unsplit(member, family, flags) if any(map(parts.is_part, model.weights)) else None
        if unsplit:
            self._checkpoints.meta_graph = unsplit.meta_graph
        self._validation = model.validation(member.local_config)
        if flags.early_stopping and not self._validation:
            raise CannotTrain("early_stopping needs validation data. Prepare some, or remove early_stopping.")
        criterion = Criterion.parse(flags.best_by)
        self._best = self._validation and Best(folder / "best", self._validation, about, criterion)
        self._validated_step: int | None = None
        with tf.device(member.cpu):
            self._samples = model.build_samples(graph.feed)
        log.info("TensorFlow %s; ps: %d, workers: %d", tf.__version__, member.ps_count, member.worker_count)
        frozen = [weight for weight in model.trained if weight in graph.descent._frozen]
        of_them = f"; {_size(frozen)} of them are frozen" if frozen else ""
        log.info("%s has %s trainable parameters%s", model.name, _size(model.trained), of_them)

        self._session = member.session()
        damage.remove_unfinished(folder)
        notes = damage.fall_back(folder)
        if not self._checkpoints.restore(self._session, [*graph._optional, *self._callbacks.variables]):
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
        # The last step at which the frozen weights rest, if they thaw.
        self._thaw = (
            graph._step_after(flags.freeze_epochs, self._first_step, self._first_seen)
            if flags.freeze_epochs
            else 0
        )
        self._phases_left = list(graph._phases)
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
        read = partial(graph.descent.for_evaluation, self._session)
        self._callbacks.begin(Training(self._session, self._first_step, graph.max_steps, self._epochs, read))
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
        """Returns the last step's scores, unless they have been reported."""
        flags, graph, step = self._flags, self._graph, self._first_step
        is_owed = self._session.run(graph._validation_owed) or self._callbacks.owe_an_epochs_end
        if step < graph.max_steps and (is_owed or self._is_out_of_patience(step)):
            self._examine_unless_stopped(step, stop)
            self._stop_early_if_due(step)
        if step < graph.max_steps:
            graph._hand_over(self._session)
            self._begin_phase(step)
            graph._timesheet.open(self._session)
        pace.start()
        scores: Metrics = {}
        while step < graph.max_steps:
            if self._phases_left[1:] and step >= self._thaw:
                self._begin_phase(step)
            previous = step
            step, scores = self._step(step + 1)
            pace.count_batch()
            check_finite("loss", scores["loss"], step)
            if step >= graph.max_steps:
                break
            if stop.signal and graph.updates._can_halt:
                if self._validation_is_due(previous, step):
                    graph._validation_owed.load(True, self._session)
                break
            self._report.stepped(step)
            if previous == self._first_step or passed(flags.log_frequency, previous, step):
                self._report.trained(step, scores)
                scores = {}
            if passed(flags.save_steps, previous, step):
                self._save(step)
            if self._validation_is_due(previous, step):
                self._examine_unless_stopped(step, stop)
            self._stop_early_if_due(step)
        pace.close()
        return scores

    def _begin_phase(self, step: int) -> None:
        graph = self._graph
        if self._phases_left[1:] and step >= self._thaw:
            self._phases_left.pop(0).halt(self._session)
            log.info(
                "step %d: the frozen weights train too, at %g times the rate", step, self._flags.thaw_factor
            )
        graph.updates = self._phases_left[0]
        graph.updates._end_at(min(self._thaw, graph.max_steps) if self._phases_left[1:] else graph.max_steps)
        graph.updates._start(self._session, step, self._reads_weights_after)

    def _is_out_of_patience(self, step: int) -> bool:
        """Worked out from the best checkpoint's step, so that it holds over a restart. A thaw renews it."""
        if not (self._flags.early_stopping and self._best and self._best._step):
            return False
        since = max(self._best._step, self._thaw)
        return bool(self._validations(step) - self._validations(since) >= self._flags.early_stopping)

    def _stop_early_if_due(self, step: int) -> None:
        if self._callbacks.want_to_stop and self._graph.updates._can_halt:
            self._report._stopped_early(step, "a callback has asked for it")
        elif self._best and step == self._validated_step and self._is_out_of_patience(step):
            self._report._stopped_early(step, self._best._criterion.not_bettered(self._best._step))
        else:
            return
        self._graph.max_steps = step

    def _step(self, number: int) -> tuple[int, Metrics]:
        self._debugger.before(number)
        self._callbacks.before_step(number - 1)
        session = self._debugger.session
        step, scores = self._graph.updates.step(
            TracedSession(session, self._profile) if self._profile.options else session
        )
        self._callbacks.after_step(scores)
        self._profile.stepped(step)
        choice = self._graph.updates._choice
        if choice:
            self._report._chose(choice)
        self._time_report.update(step, may_advise=bool(choice) or not self._is_choosing)
        return step, {name: value for name, value in scores.items() if not name.startswith("_")}

    def _reads_weights_after(self, step: int) -> bool:
        ends_a_phase = step >= self._graph.max_steps or step == self._thaw
        return (
            ends_a_phase
            or passed(self._flags.save_steps, step - 1, step)
            or self._validation_is_due(step - 1, step)
        )

    def _epochs(self, step: int) -> float:
        seen = self._first_seen + (step - self._first_step) * self._graph.examples_per_step
        return float(seen / self._graph.model.examples)

    def _validations(self, step: int) -> int:
        """That are due up to a step."""
        by_epoch = self._graph.model.validates_by_epoch
        return int(self._epochs(step) if by_epoch else step // self._flags.steps_to_val)

    def _validation_is_due(self, previous: int, step: int) -> bool:
        return self._validations(step) > self._validations(previous)

    def _conclude(self, scores: Metrics) -> int:
        graph, session = self._graph, self._session
        for phase in self._phases_left:
            phase.halt(session)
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
            if step != self._validated_step:
                self._examine(step)
            if self._callbacks.end():
                self._save(step)
        return step

    def _save(self, step: int) -> None:
        with self._report.busy(), self._graph._timesheet.saving():
            self._callbacks.before_save()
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
            self._callbacks.validated(scores)
            self._validated_step = step


def _size(variables: list[Any]) -> str:
    return f"{sum(variable.shape.num_elements() for variable in variables):,}"
