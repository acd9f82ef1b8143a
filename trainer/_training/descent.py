"""From gradients to new weights: the optimizer, its schedule, decay, loss scaling and moving averages."""

from __future__ import annotations

import argparse
from typing import Any

import tensorflow.compat.v1 as tf

from trainer._distributed import parts
from trainer._model.interface import Model
from trainer._training.positions import Positions


class Descent:
    def __init__(self, flags: argparse.Namespace, model: Model, positions: Positions) -> None:
        self._flags, self._model, self._positions = flags, model, positions
        known = len(tf.global_variables())
        self._scaler = tf.train.experimental.DynamicLossScale() if flags.use_fp16 else None
        with tf.name_scope("update/"):
            self.loss_scale = tf.identity(self._scaler(), "loss_scale") if self._scaler else None
        self.optional = tf.global_variables()[known:]  # a run can resume from a checkpoint without these
        self.state: list[Any] = []  # what is kept for each weight
        self._averages: dict[Any, Any] = {}  # by weight

    def apply(self, gradients: list[tuple[Any, Any]], statistics: list[Any]) -> tuple[Any, dict[str, Any]]:
        """The operation, and the settings that it uses as scalar tensors."""
        readings = {} if self._model.lr is None else {"learning_rate": self._learning_rate(self._model.lr)}
        optimizer = self._model.optimizer(readings.get("learning_rate"))
        decayed = [(self._decayed(gradient, weight), weight) for gradient, weight in gradients]
        if self._scaler:
            # Computed, since a plain read would show the variable as the update leaves it.
            readings["loss_scale"] = tf.maximum(self.loss_scale, 1.0)
            with tf.control_dependencies([readings["loss_scale"]]):
                rescaled, finite = self._scaler.update([tf.identity(each) for each, _ in gradients])
            # At the lowest scale an overflow is no accident. Let it show, or no step would ever count.
            counts = finite | (readings["loss_scale"] <= 1)
            applied = tf.group(
                rescaled, tf.cond(counts, lambda: optimizer.apply_gradients(decayed), tf.no_op)
            )
        else:
            applied = optimizer.apply_gradients(decayed)
        self.state = list(optimizer.variables())
        return self._averaged(tf.group(applied, *statistics)), readings

    def for_evaluation(self, session: Any) -> dict[str, Any]:
        """Each weight's value, or its moving average, by the weight's name."""
        return parts.read(session, self._model.weights, self._averages)

    def _learning_rate(self, first: float) -> Any:
        flags = self._flags
        if not flags.decay_epochs:
            return tf.constant(first, tf.float32)
        # By examples and not steps, so that a resume with another batch or cluster keeps to the schedule.
        seen = tf.cast(self._positions.examples_seen(), tf.float64)
        cuts = tf.floor(seen / (flags.decay_epochs * self._model.examples))
        return first * flags.decay_factor ** tf.cast(cuts, tf.float32)

    def _decayed(self, gradient: Any, weight: Any) -> Any:
        if not self._flags.weight_decay or weight.shape.ndims < 2:  # biases and BatchNorm's scales are spared
            return gradient
        with tf.device(weight.device):
            return tf.convert_to_tensor(gradient) + self._flags.weight_decay * weight

    def _averaged(self, applied: Any) -> Any:
        if not self._flags.moving_average_decay:
            return applied
        # Given the step, it follows closely at first, so that the random start is soon forgotten.
        averages = tf.train.ExponentialMovingAverage(
            self._flags.moving_average_decay, tf.train.get_global_step()
        )
        weights = [weight for weight in self._model.weights if weight.dtype.is_floating]
        with tf.control_dependencies([applied]):
            moved = averages.apply(weights)
        self._averages = {weight: averages.average(weight) for weight in weights}
        self.optional += self._averages.values()
        self.state += self._averages.values()
        return moved
