"""The flag `optimizer`, and what every kind does to its rate and gradients."""

from __future__ import annotations

import math
from typing import Any, Callable

import tensorflow.compat.v1 as tf

BY_NAME: dict[str, Callable[[Any], Any]] = {
    # From the default of 0.1, the small gradients of rare tokens would hardly move their embeddings.
    "adagrad": lambda lr: tf.train.AdagradOptimizer(lr, initial_accumulator_value=1e-8),
    "adam": tf.train.AdamOptimizer,
    "momentum": lambda lr: tf.train.MomentumOptimizer(lr, momentum=0.9),
    "rmsprop": tf.train.RMSPropOptimizer,
    "sgd": tf.train.GradientDescentOptimizer,
}


def scheduled(rate: Any, warmup_steps: int, share_done: Any = None) -> Any:
    """Given the share of the run that is done, it follows a cosine."""
    if warmup_steps:
        rate *= tf.minimum(1.0, tf.cast(tf.train.get_global_step() + 1, tf.float32) / warmup_steps)
    if share_done is not None:
        rate *= (1 + tf.cos(math.pi * tf.minimum(1.0, tf.cast(share_done, tf.float32)))) / 2
    return rate


def clipped(gradients: list[tuple[Any, Any]], norm: float) -> list[tuple[Any, Any]]:
    if not norm:
        return gradients
    values, weights = zip(*gradients)
    return list(zip(tf.clip_by_global_norm(values, norm)[0], weights))


class _AdamByRows(tf.train.AdamOptimizer):  # type: ignore[misc]
    """For async workers, it touches only an embedding's rows that have a gradient.

    The stock one rewrites both whole moments. One worker then wipes out another's new second moment,
    and that row's next step is divided by almost nothing.
    """

    def _apply_sparse(self, gradient: Any, weight: Any) -> Any:
        rows, moments, stored = gradient.indices, [], []
        for name, decay, new in (("m", self._beta1, gradient.values), ("v", self._beta2, gradient.values**2)):
            slot = self.get_slot(weight, name)
            moments.append(decay * tf.gather(slot, rows) + (1 - decay) * new)
            stored.append(tf.scatter_update(slot, rows, moments[-1]))
        first_power, second_power = self._get_beta_accumulators()
        rate = self._lr_t * tf.sqrt(1 - second_power) / (1 - first_power)
        step = rate * moments[0] / (tf.sqrt(moments[1]) + self._epsilon)
        return tf.group(tf.scatter_sub(weight, rows, step), *stored)
