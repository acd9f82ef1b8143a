"""The training loop, for any model, alone or in a cluster."""

from __future__ import annotations

import argparse
import logging
import math
import signal
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from trainer import drawing, updates
from trainer.checkpoints import Checkpoints
from trainer.cluster import Member, Roll
from trainer.errors import CannotTrain, TrainerError, gist
from trainer.model import Feed, Metrics, Model
from trainer.pace import Pace
from trainer.positions import Positions
from trainer.report import Report

log = logging.getLogger(__name__)


class Graph:
    """What every worker builds, in the same order, so that seeds and placement agree."""

    def __init__(self, member: Member, model: Model, flags: argparse.Namespace) -> None:
        tf.set_random_seed(flags.seed)
        with member.placement():
            self.global_step = tf.train.create_global_step()
            self.positions = Positions(member.worker_count, flags.batch_size)
            feed = Feed(self.positions.of(member.index), member.index, member.worker_count, member.cpu)
            self.start_input, scores = model.build_training(feed)
            with tf.name_scope("update"):
                self.updates = updates.build(member, flags, scores, self.positions)
            with tf.name_scope("validation"):
                self.validate = model.build_validation(member.cpu) if member.is_chief else None
            with tf.name_scope("roll"):
                self.roll = Roll(member)


def train(member: Member, model: Model, flags: argparse.Namespace) -> int:
    """Train to `max_steps`, and return the process's exit code."""
    graph = Graph(member, model, flags)
    pace = Pace(flags.batch_size)
    try:
        if member.is_chief:
            return Chief(member, model, graph, flags).lead(pace)
        return _follow(member, graph, pace)
    except (tf.errors.InvalidArgumentError, tf.errors.DataLossError) as error:
        raise CannotTrain(
            f"{gist(error)}. Check that the records in {flags.dataset_dir} match its dataset.json."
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

    def __init__(self, member: Member, model: Model, graph: Graph, flags: argparse.Namespace) -> None:
        self._graph, self._flags = graph, flags
        folder = Path(flags.model_dir).absolute()
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise CannotTrain(f"Cannot make the folder {folder} (--model_dir): {error.strerror}.") from None
        self._checkpoints = Checkpoints(
            folder, member.cpu, {**model.describe(), "optimizer": flags.optimizer}
        )
        log.info("TensorFlow %s; ps: %d, workers: %d", tf.__version__, member.ps_count, member.worker_count)
        self._session = member.session()
        self._checkpoints.restore_or_initialise(self._session)
        graph.positions.resume(self._session, graph.updates.in_step)
        self._session.run(graph.start_input)
        if member.worker_count > 1:
            log.info("waiting for the other workers")
        graph.roll.join(self._session)
        log.info("all workers have joined")

        self._first_step = int(self._session.run(graph.global_step))
        examples_per_step = flags.batch_size * graph.updates.batches_per_step
        drawn = drawing.of_step(graph.updates.work, graph.updates.optimizer.variables())
        self._report = Report(folder, drawn, self._first_step, flags.max_steps, examples_per_step)
        self._stop_signal = 0

    def lead(self, pace: Pace) -> int:
        graph, flags, session = self._graph, self._flags, self._session
        for stop_signal in (signal.SIGTERM, signal.SIGINT):
            signal.signal(stop_signal, self._stop_soon)

        step = self._first_step
        scores: Metrics = {}
        pace.start()
        while step < flags.max_steps:
            previous = step
            step, scores = graph.updates.step(session)
            pace.count_batch()
            _check_finite("loss", scores["loss"], step)
            if step >= flags.max_steps or self._stop_signal:
                break
            self._report.stepped(step)
            if previous == self._first_step or passed(flags.log_frequency, previous, step):
                self._report.trained(step, scores)
            if passed(flags.save_steps, previous, step):
                self._checkpoints.save(session, step)
            if passed(flags.steps_to_val, previous, step):
                self._validate(step)

        pace.close()
        graph.updates.halt(session)
        graph.roll.leave(session)
        step = int(session.run(graph.global_step))  # async workers may have finished a step since
        finished = step >= flags.max_steps
        self._report.stepped(step)
        if scores:
            self._report.trained(step, scores)
        self._checkpoints.save(session, step)
        if finished:
            self._validate(step)
        self._report.close()
        graph.roll.dismiss_ps(session)
        log.info("%s at step %d", "finished" if finished else "stopped", step)
        return 0 if finished else 128 + self._stop_signal

    def _validate(self, step: int) -> None:
        if self._graph.validate:
            scores = self._graph.validate(self._session, self._report.alive)
            _check_finite("validation loss", scores["loss"], step)
            self._report.validated(step, scores)

    def _stop_soon(self, number: int, frame: Any) -> None:
        self._stop_signal = number
        signal.signal(number, signal.SIG_DFL)  # a second signal does not wait for the save


def _check_finite(name: str, value: float, step: int) -> None:
    if not math.isfinite(value):
        raise CannotTrain(f"The {name} is {value} at step {step}. Lower lr, or check the data.")


def passed(every: int, previous: int, step: int) -> bool:
    """Whether a multiple of `every` lies in (previous, step]. An async chief does not see every step."""
    return step // every > previous // every
