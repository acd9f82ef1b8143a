"""The flag `callbacks_fn`: the chief calls Keras callbacks as `fit` does, and passes on what they change."""

from __future__ import annotations

import math
import sys
from typing import Any, Callable

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._base import own_code
from trainer._base.errors import CannotTrain, users_code
from trainer._distributed.cluster import Member
from trainer._model import weights
from trainer._model.interface import Callbacks, Metrics, Model, Training
from trainer.keras import _callback_state
from trainer.keras._mirror import Mirror
from trainer.keras.single import Single, metric_name


def counting_metrics(compiled: Any) -> dict[str, Any]:
    """Those that are no mean over batches, such as AUC, by name."""
    named = (each for of_output in compiled._per_output_metrics for each in of_output.items())
    return {name: metric for name, metric in named if not hasattr(metric, "_fn")}


class KerasCallbacks(Callbacks):
    def __init__(
        self,
        model: Model,
        compiled: Any,
        single: Callable[[], Single],
        dataset: dict[str, Any],
        member: Member,
    ) -> None:
        """`compiled` is the model in the training graph. `single` is ready only when training begins."""
        self._model, self._find_single, self._dataset = model, single, dataset
        self._has_copies = member._averages_copies
        counting = counting_metrics(compiled)
        self._counted = {name: metric.result() for name, metric in counting.items()}
        self._count_anew = [each.initializer for metric in counting.values() for each in metric.variables]
        with tf.device(member.cpu):
            self._state = tf.Variable("", trainable=False, name="callbacks", use_resource=False)
        self.variables = [self._state]
        self._epoch: int | None = None  # that has begun and not ended
        self._batch, self._rate = 0, model.lr
        self._sums: dict[str, list[float]] = {}  # of each score in this epoch, and of what it is weighted by
        self._logs: dict[str, Any] = {}

    def begin(self, training: Training) -> None:
        self._training, self._single = training, self._find_single()
        self._mirror = Mirror(self._single, training.read_weights)
        self._rows_in_a_step = (training.epochs(1) - training.epochs(0)) * self._model.examples
        remembered = _callback_state.Remembered(training.session.run(self._state))
        own, done = remembered.own, int(training.epochs(training.first_step))
        self._set_rate(self._model.lr)
        self._list = self._configured(self._made(), done if own.get("epoch") is None else own["epoch"])
        self._single._tell = self._tell
        self._tell("on_train_begin", {})
        if own.get("epoch") is not None:  # again, for what a callback of the user's sets up there
            self._begin_epoch(own["epoch"])
            self._batch, self._sums, self._logs = own["batch"], own["sums"], own["logs"]
            self.owe_an_epochs_end = own["epoch"] < done
        remembered.give_to(self._list.callbacks)
        if own and own["lr"] == self._model.lr:
            self._set_rate(own["rate"])

    def before_step(self, steps_done: int) -> None:
        if self._epoch is None:
            self._begin_epoch(int(self._training.epochs(steps_done)))
        self._tell(
            "on_train_batch_begin", self._batch, {"batch": self._batch, "size": round(self._rows_in_a_step)}
        )
        self._pass_on_weights()

    def after_step(self, scores: Metrics) -> None:
        self._mirror.note(is_current=False)
        rows = round(scores["_rows"] * self._rows_in_a_step / self._model.flags.batch_size)
        self._logs = self._training.session.run(self._counted) if self._counted else {}
        for name in self._single.model.metrics_names[1:]:
            is_a_loss = f"_{name}" in scores  # of one output; Keras takes its mean over batches
            value, weight = (scores[f"_{name}"], 1) if is_a_loss else (scores.get(metric_name(name)), rows)
            if value is not None:
                total, count = self._sums.get(name, (0.0, 0.0))
                self._sums[name] = [total + float(value) * weight, count + weight]
                self._logs[name] = np.float32(self._sums[name][0] / self._sums[name][1])
        logs = {"batch": self._batch, "size": rows, "loss": scores["loss"], **self._logs}
        self._tell("on_train_batch_end", self._batch, logs)
        self._batch += 1
        self._pass_on_weights()

    def before_save(self) -> None:
        own = {"epoch": self._epoch, "batch": self._batch, "sums": self._sums, "logs": self._logs}
        content = _callback_state.encoded(
            self._list.callbacks, {**own, "lr": self._model.lr, "rate": self._rate}
        )
        self._state.load(content, self._training.session)

    def validated(self, scores: Metrics) -> None:
        if self._epoch is not None:
            self._mirror.note(is_current=True)
            validated = {
                f"val_{name}": scores[metric_name(name)] for name in self._single.model.metrics_names
            }
            epoch, self._epoch = self._epoch, None
            total = next(
                each for each in self._list.callbacks if isinstance(each, tf.keras.callbacks.BaseLogger)
            )
            loss = total.totals["loss"] / total.seen
            self._tell("on_epoch_end", epoch, {"loss": loss, **self._logs, **validated})

    def end(self) -> bool:
        self._tell("on_train_end", {})
        self._pass_on_weights()
        return True

    def _made(self) -> list[Any]:
        flags = self._model.flags
        function = own_code.function(flags.callbacks_fn, "callbacks_fn")
        with self._single.current(), users_code(f"The callbacks_fn {flags.callbacks_fn} failed"):
            made = own_code.call(
                function, model_dir=flags.model_dir, dataset=self._dataset, model=self._single.model
            )
        if not (
            isinstance(made, (list, tuple))
            and all(isinstance(each, tf.keras.callbacks.Callback) for each in made)
        ):
            raise CannotTrain(
                f"The callbacks_fn {flags.callbacks_fn} returns {made!r:.80}. "
                "Return a list of tf.keras callbacks."
            )
        return list(made)

    def _configured(self, callbacks: list[Any], epoch: int) -> Any:
        training, keras = self._training, sys.modules[tf.keras.callbacks.Callback.__module__]
        if training.first_step:
            _callback_state.continue_logs(callbacks, epoch)
        epochs = self._model.flags.epochs or math.ceil(training.epochs(training.max_steps))
        steps = math.ceil(round(self._model.examples / self._rows_in_a_step, 6))
        with self._mirror.shown(), users_code("A callback cannot be set up"):
            return keras.configure_callbacks(
                callbacks,
                self._single.model,
                True,
                round(self._rows_in_a_step),
                epochs,
                steps,
                steps,
                verbose=0,
            )

    def _begin_epoch(self, epoch: int) -> None:
        self._epoch, self._batch, self._sums, self._logs = epoch, 0, {}, {}
        if self._count_anew:
            self._training.session.run(self._count_anew)
        self._tell("on_epoch_begin", epoch, {})

    def _tell(self, hook: str, *arguments: Any) -> None:
        model = self._single.model
        with self._mirror.shown(), users_code(f"A callback failed in {hook}"):
            getattr(self._list, hook)(*arguments)
            rate = self._rate if self._rate is None else float(tf.keras.backend.get_value(model.optimizer.lr))
        self.want_to_stop = bool(model.stop_training)
        if np.float32(rate) != np.float32(self._rate) and rate is not None:
            self._set_rate(rate)

    def _set_rate(self, rate: float | None) -> None:
        self._rate = rate
        if rate is not None:
            with self._single.current():
                tf.keras.backend.set_value(self._single.model.optimizer.lr, rate)
            self._model._rate.load(rate, self._training.session)

    def _pass_on_weights(self) -> None:
        changed = self._mirror.changed_weights()
        if changed and self._has_copies and not self.want_to_stop:
            raise CannotTrain(
                "A callback has set weights, which with local_steps would reach only the chief's copy. "
                "Remove local_steps, or that callback."
            )
        if changed:
            weights.assign(self._training.session, self._model.weights, changed)
        self._mirror.note(is_current=False)
