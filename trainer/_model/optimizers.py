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
