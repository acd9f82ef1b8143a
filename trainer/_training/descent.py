"""From gradients to new weights: the optimizer, its schedule, decay, loss scaling and moving averages."""

from __future__ import annotations

import argparse
from typing import Any

import tensorflow.compat.v1 as tf

from trainer._distributed import parts
from trainer._model import optimizers
from trainer._model.freezing import Frozen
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
        self._frozen = Frozen(flags.freeze, model._is_backbone)
        # Made once, since `apply` is called again for the steps after a thaw.
        self._rate: Any = None
        self._optimizer: Any = None
        self._averaging: Any = None

    def apply(self, gradients: list[tuple[Any, Any]], statistics: list[Any]) -> tuple[Any, dict[str, Any]]:
        """The operation, and the settings that it uses as scalar tensors."""
        if self._optimizer is None:
            self._rate = None if self._model.lr is None else self._learning_rate(self._model.lr)
            self._optimizer = self._model.optimizer(self._rate)
        readings = {} if self._rate is None else {"learning_rate": self._rate}
        clipped = optimizers.clipped(gradients, self._flags.clip_norm)
        decayed = [(self._decayed(gradient, weight), weight) for gradient, weight in clipped]
        by_optimizer = {self._optimizer: [each for each in decayed if each[1] not in self._frozen]}
        thawed = [each for each in decayed if each[1] in self._frozen]
        if thawed:  # their own, as Adam's first steps are right only if it counts from their first gradient
            readings["thawed_learning_rate"] = readings["learning_rate"] * self._flags.thaw_factor
            by_optimizer[self._model.optimizer(readings["thawed_learning_rate"])] = thawed

        def update() -> Any:
            return tf.group([optimizer.apply_gradients(own) for optimizer, own in by_optimizer.items()])

        if self._scaler:
            # Computed, since a plain read would show the variable as the update leaves it.
            readings["loss_scale"] = tf.maximum(self.loss_scale, 1.0)
            with tf.control_dependencies([readings["loss_scale"]]):
                rescaled, finite = self._scaler.update([tf.identity(each) for each, _ in gradients])
            # At the lowest scale an overflow is no accident. Let it show, or no step would ever count.
            counts = finite | (readings["loss_scale"] <= 1)
            applied = tf.group(rescaled, tf.cond(counts, update, tf.no_op))
        else:
            applied = update()
        for optimizer in by_optimizer:  # a frozen run's checkpoint can be given a thaw
            self._keep(optimizer.variables(), is_optional=optimizer is not self._optimizer)
        return self._averaged(tf.group(applied, *statistics)), readings

    def for_evaluation(self, session: Any) -> dict[str, Any]:
        """Each weight's value, or its moving average, by the weight's name."""
        return parts.read(session, self._model.weights, self._averages)

    def _learning_rate(self, first: float) -> Any:
        flags = self._flags
        rate = tf.constant(first, tf.float32) if self._model._rate is None else self._model._rate * 1.0
        if flags.decay_epochs:
            cuts = tf.floor(self._share_of(flags.decay_epochs))
            rate *= flags.decay_factor ** tf.cast(cuts, tf.float32)
        done = None
        if flags.cosine_decay:
            done = (
                self._share_of(flags.epochs) if flags.epochs else tf.train.get_global_step() / flags.max_steps
            )
        return optimizers.scheduled(rate, flags.warmup_steps, done)

    def _share_of(self, epochs: float) -> Any:
        """By examples and not steps, so that a resume with another batch or cluster keeps to the schedule."""
        return tf.cast(self._positions.examples_seen(), tf.float64) / (epochs * self._model.examples)

    def _keep(self, variables: list[Any], is_optional: bool) -> None:
        known = set(self.state)
        new = [variable for variable in variables if variable not in known]
        self.state += new
        self.optional += new * is_optional

    def _decayed(self, gradient: Any, weight: Any) -> Any:
        if not self._flags.weight_decay or weight.shape.ndims < 2:  # biases and BatchNorm's scales are spared
            return gradient
        with tf.device(weight.device):
            return tf.convert_to_tensor(gradient) + self._flags.weight_decay * weight

    def _averaged(self, applied: Any) -> Any:
        if not self._flags.moving_average_decay:
            return applied
        # Given the step, it follows closely at first, so that the random start is soon forgotten.
        self._averaging = averages = self._averaging or tf.train.ExponentialMovingAverage(
            self._flags.moving_average_decay, tf.train.get_global_step()
        )
        weights = [weight for weight in self._model.weights if weight.dtype.is_floating]
        with tf.control_dependencies([applied]):
            moved = averages.apply(weights)
        self._averages = {weight: averages.average(weight) for weight in weights}
        self._keep(list(self._averages.values()), is_optional=True)
        return moved
