"""What the chief tells the world: its log, TensorBoard's event files and the keeper's progress file."""

from __future__ import annotations

import json
import logging
import os
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from _tfherd_shared.files import write_json
from trainer._model.interface import Metrics
from trainer._training.rounds import Choice

if TYPE_CHECKING:  # Python 3.7 has no TypedDict
    from _tfherd_shared.records import Progress

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_PROGRESS = 0.5
_BUSY_SHARE_OF_A_CORE = 0.03
_BUCKETS = 30
_CHOICES_KEPT = 50
_AS_GIVEN = ("learning_rate", "thawed_learning_rate", "loss_scale")


class Report:
    def __init__(
        self,
        folder: Path,
        drawing: Any,
        first_step: int,
        max_steps: int,
        examples_per_step: int,
        notes: dict[str, list[str]],
    ) -> None:
        # TensorBoard names a run after its folder.
        self._training = tf.summary.FileWriter(str(folder / "train"))
        if drawing:
            self._training.add_event(tf.Event(wall_time=time.time(), graph_def=drawing.SerializeToString()))
        self._validation = tf.summary.FileWriter(str(folder / "validation"))
        if first_step < max_steps:
            # TensorBoard then drops the points of an earlier attempt that went past the checkpoint.
            for writer in (self._training, self._validation):
                writer.add_session_log(tf.SessionLog(status=tf.SessionLog.START), first_step + 1)
        self._progress_file = os.environ.get("TFHERD_PROGRESS")
        self._progress_written = 0.0
        self._notes = notes
        self._noted: dict[str, Any] = {}
        self._choices = [each for each in self._earlier_choices() if each["step"] <= first_step]
        self._max_steps = max_steps
        self._examples_per_step = examples_per_step
        self._step = self._logged_step = first_step
        self._logged_at = time.monotonic()
        self._speed = 0.0
        self._metrics: Metrics = {}
        self._validated_step: int | None = None
        self.alive()

    def stepped(self, step: int) -> None:
        self._step = step
        self.alive()

    def trained(self, step: int, scores: Metrics) -> None:
        now = time.monotonic()
        self._speed = (step - self._logged_step) * self._examples_per_step / (now - self._logged_at)
        self._logged_step, self._logged_at = step, now
        self._metrics.update({name: float(value) for name, value in scores.items()})
        _write(self._training, step, {**scores, "examples_per_second": self._speed})
        log.info("step %d: %s, %.*f examples/s", step, _listed(scores), 2 * (self._speed < 100), self._speed)

    def validated(self, step: int, scores: Metrics, charted: bool = False) -> None:
        """An Estimator has `charted` its scores already."""
        self._validated_step = step
        self._metrics.update({f"val_{name}": value for name, value in scores.items()})
        if not charted:
            _write(self._validation, step, scores)
        log.info("step %d: validation %s", step, _listed(scores))

    def illustrated(self, step: int, samples: bytes, weights: dict[str, Any]) -> None:
        if samples:
            self._training.add_summary(samples, step)
        values = [tf.Summary.Value(tag=name, histo=_histogram(value)) for name, value in weights.items()]
        if values:
            self._training.add_summary(tf.Summary(value=values), step)
        self._training.flush()

    def _note(self, key: str, value: Any) -> None:
        self._noted[key] = value

    def _stopped_early(self, step: int, why: str) -> None:
        log.info("step %d: stopping early, as %s", step, why)
        self._note("stopped_early", f"at step {step:,} of {self._max_steps:,}, as {why}")
        self._max_steps = step

    def _chart(self, step: int, values: Metrics) -> None:
        _write(self._training, step, values)

    def _chose(self, choice: Choice) -> None:
        if choice._asdict() not in self._choices[-1:]:
            self._choices = [*self._choices, dict(choice._asdict())][-_CHOICES_KEPT:]
            self._note("local_steps", self._choices)
            self._chart(choice.step, {"local_steps": choice.local_steps})
            log.info("step %d: local_steps is %d, as a step takes %.3g s and an exchange %.3g s", *choice)

    def _earlier_choices(self) -> list[dict[str, Any]]:
        with suppress(OSError, ValueError):
            return list(json.loads(Path(self._progress_file or "").read_bytes()).get("local_steps", []))
        return []

    def alive(self) -> None:
        if time.monotonic() - self._progress_written >= _SECONDS_BETWEEN_PROGRESS:
            self._write_progress()

    @contextmanager
    def busy(self) -> Iterator[None]:
        """Work that writes nothing is progress while it computes. Waiting for a frozen task is not."""
        done = threading.Event()

        def vouch(path: str) -> None:
            used = time.process_time()
            while not done.wait(1):
                used, before = time.process_time(), used
                if used - before > _BUSY_SHARE_OF_A_CORE:
                    with suppress(OSError):
                        os.utime(path)

        if self._progress_file:
            threading.Thread(target=vouch, args=[self._progress_file], daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def close(self) -> None:
        self._training.close()
        self._validation.close()
        self._write_progress()

    def _write_progress(self) -> None:
        self._progress_written = time.monotonic()
        if self._progress_file:
            progress: Progress = {
                "global_step": self._step,
                "max_steps": self._max_steps,
                "examples_per_step": self._examples_per_step,
                "examples_per_second": round(self._speed, 2),
                "validated_step": self._validated_step,
                "metrics": self._metrics,
            }
            write_json(Path(self._progress_file), {**progress, **self._notes, **self._noted})


def passed(every: int, previous: int, step: int) -> bool:
    """Whether a multiple of `every` lies in (previous, step]. An async chief does not see every step."""
    return step // every > previous // every


def _listed(scores: Metrics) -> str:
    return ", ".join(
        f"{name} {value:{'g' if name in _AS_GIVEN else '.4f'}}" for name, value in scores.items()
    )


def _histogram(values: Any) -> Any:
    """TensorFlow's own has hundreds of buckets: megabytes each time, for a deep net."""
    low, high = float(values.min()), float(values.max())
    counts, edges = np.histogram(values, _BUCKETS, (low, high))
    flat = values.astype(np.float64).ravel()
    return tf.HistogramProto(
        min=low,
        max=high,
        num=flat.size,
        sum=flat.sum(),
        sum_squares=flat @ flat,
        bucket_limit=edges[1:].tolist(),
        bucket=counts.tolist(),
    )


def _write(writer: Any, step: int, scores: Metrics) -> None:
    values = [tf.Summary.Value(tag=name, simple_value=value) for name, value in scores.items()]
    writer.add_summary(tf.Summary(value=values), step)
    writer.flush()
