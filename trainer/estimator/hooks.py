"""What the chief and the other workers do around the Estimator's steps."""

from __future__ import annotations

import argparse
import logging
from typing import Any, Callable

import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain, check_finite
from trainer._distributed.cluster import GO, STOP, Lights
from trainer._model.interface import Metrics
from trainer._timing.profile import Profile
from trainer._training.pace import Pace
from trainer._training.report import Report, passed
from trainer._training.stopping import StopRequest
from trainer._training.time_report import TimeReport
from trainer.estimator import validation
from trainer.estimator.place import Gate, Place
from trainer.estimator.validation import Validating

log = logging.getLogger(__name__)

_MOST_BATCHES_WITHOUT_A_STEP = 1000  # an optimizer may add up several


class Dismissed(Exception):
    """The chief has no steps left for this worker."""


class Following(tf.train.SessionRunHook):  # type: ignore[misc]
    def __init__(self, place: Place, gate: Gate, pace: Pace) -> None:
        self._worker, self._gate, self._pace = place.worker, gate, pace

    def begin(self) -> None:
        """Wait here, since a session that finds the variables unset tries again only 30 s later."""
        self._told_to_stop = Lights().shown[STOP]
        self._gate.join()
        log.info("worker %d has joined", self._worker)
        if self._gate.await_word() == STOP:
            raise Dismissed
        self._pace.start()

    def before_run(self, context: Any) -> Any:
        return tf.train.SessionRunArgs(self._told_to_stop)

    def after_run(self, context: Any, values: Any) -> None:
        self._pace.count_batch()
        self._pace.tell_if_due()
        if values.results:
            context.request_stop()


class Leading(tf.train.SessionRunHook):  # type: ignore[misc]
    def __init__(
        self,
        estimator: Validating,
        gate: Gate,
        flags: argparse.Namespace,
        validate: Callable[[], None] | None,
        notes: dict[str, list[str]],
    ) -> None:
        """`validate` is for a cluster with no evaluator."""
        self._estimator, self._gate, self._flags, self._validate = estimator, gate, flags, validate
        self.stop, self._notes = StopRequest(), notes
        self.step = 0
        self._pace = Pace(flags.batch_size)
        self._joined = self._halted = self._started = False
        self._has_stopped_early = False
        self._report: Report | None = None
        self._time_report: TimeReport | None = None
        self._profile = Profile(estimator.folder, 0, 0)
        self._reported: dict[str, Any] = {}

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._global_step = tf.train.get_global_step()
        self.step = self._first_step = int(session.run(self._global_step))
        self._validated = self._estimator.latest_checkpoint()
        if self.step:
            log.info("resuming from step %d", self.step)
        self._await_workers()
        if not self._started:  # the session is made anew after some errors
            self._started = True
            self._gate.tell_workers(GO)
            flags, has_traffic = self._flags, not self._gate._place.alone
            self._time_report = TimeReport(
                self._gate._timesheet, self._open_report(), flags, False, has_traffic
            )
            self._profile = Profile(self._estimator.folder, flags.profile_steps, flags.max_steps - self.step)
        self._pace.start()

    def begin(self) -> None:
        self._summaries = tf.summary.merge_all()  # the Estimator has added the loss

    def before_run(self, context: Any) -> Any:
        return tf.train.SessionRunArgs(self._summaries, options=self._profile.options)

    def after_run(self, context: Any, values: Any) -> None:
        flags, previous, report = self._flags, self.step, self._open_report()
        self._pace.count_batch()
        self.step = int(context.session.run(self._global_step))
        if self._profile.options:
            self._profile.add(values.run_metadata)
        self._profile.stepped(self.step)
        if self.step == self._first_step and self._pace.batches > _MOST_BATCHES_WITHOUT_A_STEP:
            raise CannotTrain(
                "The train_op does not count its steps. Give minimize tf.train.get_global_step()."
            )
        scores, pictures = _sorted_out(values.results)
        check_finite("loss", scores["loss"], self.step)
        over = self.step >= flags.max_steps or self.stop.signal or self._stops_early()
        if over:  # before the last save, which then has every worker's last step
            self.halt()
            self.step = int(context.session.run(self._global_step))
            context.request_stop()
        report.stepped(self.step)
        if self._time_report:
            self._time_report.update(self.step)
        if over or previous == self._first_step or passed(flags.log_frequency, previous, self.step):
            report.trained(self.step, scores)
            if self._validate and not over and self._estimator.latest_checkpoint() != self._validated:
                self._validated = self._estimator.latest_checkpoint()
                self._validate()
            self._report_validation()
        if passed(flags.save_steps, previous, self.step):
            report.illustrated(self.step, pictures, {})

    def halt(self) -> None:
        """Also when the input ran out, or there was no step to take."""
        if not self._halted:
            self._halted = True
            self._await_workers()
            self._gate.tell_workers(STOP)
            self._gate.leave()
            self._pace.close()

    def close(self, step: int) -> None:
        self.step = step
        self._open_report().stepped(step)
        self._report_validation()
        self._profile.write()
        if self._time_report:
            self._time_report.update(step, is_last=True)
        self._open_report().close()

    def _stops_early(self) -> bool:
        """Each checkpoint is validated, so the steps tell how many have been since the best."""
        if self._flags.early_stopping and self._reported:
            best, every = self._estimator._best_step(), self._flags.save_steps
            if self._reported["global_step"] // every - best // every >= self._flags.early_stopping:
                self._has_stopped_early = True
                self._open_report()._stopped_early(self.step, self._estimator._criterion.not_bettered(best))
        return self._has_stopped_early

    def _await_workers(self) -> None:
        if not self._joined:
            self._joined = True
            log.info("waiting for the other workers")
            self._gate.join()
            log.info("all workers have joined")

    def _open_report(self) -> Report:
        flags = self._flags
        self._report = self._report or Report(
            self._estimator.folder, None, self.step, flags.max_steps, flags.batch_size, self._notes
        )
        return self._report

    def _report_validation(self) -> None:
        latest = validation.read(self._estimator.latest_scores)
        if latest and latest != self._reported:
            self._reported = latest
            self._open_report().validated(latest["global_step"], latest["scores"], charted=True)


def _sorted_out(summaries: bytes) -> tuple[Metrics, bytes]:
    """The scalars, and the rest."""
    values = tf.Summary.FromString(summaries).value
    scalars = {each.tag: each.simple_value for each in values if each.HasField("simple_value")}
    others = tf.Summary(value=[each for each in values if each.tag not in scalars])
    return {"loss": scalars.pop("loss"), **scalars}, others.SerializeToString()
