"""The flag `optimizer`."""

from __future__ import annotations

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
