"""The flag `accumulate`: a worker averages several batches on its own device, and offers only the mean."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from trainer._training.towers import Contribution


def over(batches: int, own: Contribution, device: str) -> Contribution:
    gradients, weights = zip(*own.gradients)
    shapes = [weight.shape for weight in weights] + [[]] * len(own.scores)
    with tf.device(None), tf.device(device), tf.name_scope("accumulate/"):
        values = zip([*gradients, *own.scores.values()], shapes)
        shares = [tf.reshape(tf.convert_to_tensor(value), shape) / batches for value, shape in values]
        sums = [_zeros_like(share) for share in shares]
        first, further = (tf.group(list(map(put, sums, shares))) for put in (tf.assign, tf.assign_add))
        means = list(map(tf.add, sums, shares))
    return own._replace(
        gradients=list(zip(means, weights)),
        scores=dict(zip(own.scores, means[len(weights) :])),
        accumulations=[first, *[further] * (batches - 2)],
        start=[*own.start, tf.variables_initializer(sums)],
    )


def _zeros_like(tensor: Any) -> Any:
    return tf.Variable(
        tf.zeros(tensor.shape, tensor.dtype), trainable=False, collections=[], use_resource=False
    )
