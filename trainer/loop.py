"""The training loop, for any model, alone or in a cluster."""

from __future__ import annotations

import argparse
import logging
import math
import signal
from typing import Any, Callable

import numpy as np
import tensorflow.compat.v1 as tf

from trainer import debugging, drawing, towers, updates, weights
from trainer.checkpoints import Best, Checkpoints
from trainer.cluster import Member, Roll
from trainer.descent import Descent
from trainer.errors import CannotTrain, Diverged, TrainerError, gist
from trainer.files import make_folder
from trainer.model import Feed, Metrics, Model
from trainer.pace import Pace
from trainer.positions import Positions
from trainer.report import Report

log = logging.getLogger(__name__)


class Graph:
    """What every worker builds, in the same order, so that seeds and placement agree."""

    def __init__(self, member: Member, model: Model, flags: argparse.Namespace) -> None:
        self.model = model
        tf.set_random_seed(flags.seed)
        with member.placement():
            self.global_step = tf.train.create_global_step()
            self.positions = Positions(member.worker_count, flags.batch_size)
            start = self.positions.of(member.index)
            self.feed = Feed(start, member.index, member.worker_count, flags.batch_size, flags.seed)
            with tf.device(member.cpu), tf.name_scope("input"):
                self.start_input, batch = model.build_input(self.feed)
            self.descent = Descent(flags, model, self.positions)
            own = towers.build(model, self.feed, batch, member.towers, self.descent.loss_scale)
            with tf.name_scope("update/"):
                self.updates = updates.build(member, flags, self.descent, own, self.positions)
            with tf.name_scope("roll"):
                self.roll = Roll(member)


def train(member: Member, new_model: Callable[[], Model], flags: argparse.Namespace) -> int:
    """Train to `max_steps`, and return the process's exit code."""
    graph = Graph(member, new_model(), flags)
    pace = Pace(flags.batch_size)
    try:
        if member.is_chief:
            return Chief(member, new_model, graph, flags).lead(pace)
        return _follow(member, graph, pace)
    except (tf.errors.InvalidArgumentError, tf.errors.DataLossError) as error:
        raise CannotTrain(
            f"{gist(error)}. Check that the records in {flags.dataset_dir} match its dataset.json."
        ) from None
    except tf.errors.ResourceExhaustedError as error:
        raise TrainerError(
            f"Out of memory or disk ({gist(error)}). Lower batch_size, or free some."
        ) from None
    except (tf.errors.UnavailableError, tf.errors.AbortedError) as error:
        raise TrainerError(f"Lost contact with a ps ({gist(error)}). See its log.") from None


def _follow(member: Member, graph: Graph, pace: Pace) -> int:
    session = member.session()
    graph.roll.join(session)
    log.info("worker %d has joined", member.index)

    def begin() -> None:
        session.run(graph.start_input)
        pace.start()

    for _ in graph.updates.follow(session, begin):
        pace.count_batch()
        if pace.line_is_due():
            log.info("batch %d: %.0f examples/s", pace.batches, pace.examples_per_second())
    pace.close()
    log.info("worker %d is done, after %d batches", member.index, pace.batches)
    graph.roll.leave(session)
    return 0


class Chief:
    """Worker 0: it trains too, and is the only one to report scores, validate and save."""

    def __init__(
        self, member: Member, new_model: Callable[[], Model], graph: Graph, flags: argparse.Namespace
    ) -> None:
        self._graph, self._flags = graph, flags
        model, folder = graph.model, make_folder(flags.model_dir, "model_dir")
        about = model.describe()
        self._checkpoints = Checkpoints(folder, member.cpu, {**about, "optimizer": flags.optimizer})
        self._validation = model.validation(member.local_config)
        self._best = self._validation and Best(folder / "best", self._validation, about)
        with tf.device(member.cpu):
            self._samples = model.build_samples(graph.feed)
        self._trained = {weight.op.name: weight for weight in model.weights if weight.trainable}
        log.info("TensorFlow %s; ps: %d, workers: %d", tf.__version__, member.ps_count, member.worker_count)
        parameters = sum(weight.shape.num_elements() for weight in self._trained.values())
        log.info("%s has %s trainable parameters", flags.net, f"{parameters:,}")

        self._session = member.session()
        resumed = self._checkpoints.restore(self._session, graph.descent.optional)
        notes = {} if resumed else self._initialise()
        graph.positions.resume(self._session, graph.updates.in_step)
        self._session.run(graph.start_input)
        if member.worker_count > 1:
            log.info("waiting for the other workers")
        graph.roll.join(self._session)
        log.info("all workers have joined")

        self._first_step = int(self._session.run(graph.global_step))
        examples_per_step = flags.batch_size * graph.updates.batches_per_step
        drawn = drawing.of_step(graph.updates.work, graph.descent.state)
        self._report = Report(folder, drawn, self._first_step, flags.max_steps, examples_per_step, notes)
        self._stop_signal = 0
        self._debugger = debugging.Debugger(self._session)
        if flags.debug and debugging.in_a_terminal():
            self._debugger = debugging.Interactive(self._session)
        elif flags.debug:
            self._debugger = debugging.Dumps(
                self._session, folder / "debug", member, new_model, graph.feed, model
            )

    def lead(self, pace: Pace) -> int:
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, self._stop_soon)
        try:
            step = self._conclude(self._train(pace))
        except Diverged:
            self._debugger.finish(diverged=True)
            raise
        self._debugger.finish(diverged=False)
        self._report.close()
        self._graph.roll.dismiss_ps(self._session)
        finished = step >= self._flags.max_steps
        log.info("%s at step %d", "finished" if finished else "stopped", step)
        return 0 if finished else 128 + self._stop_signal

    def _initialise(self) -> dict[str, list[str]]:
        """Returns what the user should be told."""
        graph = self._graph
        self._session.run(tf.global_variables_initializer())
        if not self._flags.finetune:
            return {}
        told = weights.finetune(self._session, graph.model.weights, self._flags.finetune)
        self._session.run([each.initializer for each in graph.descent.optional])  # averages begin there
        return {"finetune": told}

    def _train(self, pace: Pace) -> Metrics:
        """Returns the last step's scores."""
        flags, step = self._flags, self._first_step
        scores: Metrics = {}
        pace.start()
        while step < flags.max_steps:
            previous = step
            self._debugger.before(step + 1)
            step, scores = self._graph.updates.step(self._debugger.session)
            pace.count_batch()
            _check_finite("loss", scores["loss"], step)
            if step >= flags.max_steps or self._stop_signal:
                break
            self._report.stepped(step)
            if previous == self._first_step or passed(flags.log_frequency, previous, step):
                self._report.trained(step, scores)
            if passed(flags.save_steps, previous, step):
                self._checkpoints.save(self._session, step)
            if passed(flags.steps_to_val, previous, step):
                self._examine(step)
        pace.close()
        return scores

    def _conclude(self, scores: Metrics) -> int:
        graph, session = self._graph, self._session
        graph.updates.halt(session)
        graph.roll.leave(session)
        step = int(session.run(graph.global_step))  # async workers may have finished a step since
        self._report.stepped(step)
        if scores:
            self._report.trained(step, scores)
        self._checkpoints.save(session, step)
        if step >= self._flags.max_steps:
            self._examine(step)
        return step

    def _examine(self, step: int) -> None:
        """Show samples and weights in TensorBoard, and validate."""
        fetches = (self._samples, self._trained, self._graph.descent.for_evaluation())
        samples, trained, evaluated = self._session.run(fetches)
        if not all(np.isfinite(value).all() for value in trained.values()):
            raise Diverged(f"The weights hold NaN or infinity at step {step}.")
        self._report.illustrated(step, samples, trained)
        if self._validation and self._best:
            weights.assign(self._validation.session, self._validation.weights, evaluated)
            scores = self._validation.scores(self._report.alive)
            _check_finite("validation loss", scores["loss"], step)
            self._report.validated(step, scores)
            self._best.offer(step, scores["loss"])

    def _stop_soon(self, number: int, frame: Any) -> None:
        self._stop_signal = number
        signal.signal(number, signal.SIG_DFL)  # a second signal does not wait for the save


def _check_finite(name: str, value: float, step: int) -> None:
    if not math.isfinite(value):
        raise Diverged(f"The {name} is {'NaN' if math.isnan(value) else 'infinite'} at step {step}.")


def passed(every: int, previous: int, step: int) -> bool:
    """Whether a multiple of `every` lies in (previous, step]. An async chief does not see every step."""
    return step // every > previous // every
