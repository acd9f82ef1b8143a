"""The flag `fp16_wire`: weights and gradients cross the network as float16, and stay float32 at both ends."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from trainer._distributed.local_copies import rewire

_SMALLEST = 1000  # numbers in a weight; below that, the casts cost more than they save
_PEAK = 2.0**14  # what a gradient's largest number is scaled to, so that small ones do not vanish


def _is_worth_it(weight: Any) -> bool:
    return bool(weight.dtype.base_dtype == tf.float32 and weight.shape.num_elements() >= _SMALLEST)


class Copies:
    """This worker's copies of the weights. Gradients stop at them, since they go back by `gradient`."""

    def __init__(self) -> None:
        self.by_weight: dict[Any, Any] = {}

    def take_over(self, weights: list[Any], since: int = 0) -> None:
        """Have this worker's operations, from the graph's version `since` on, read the copies."""
        for weight in weights:
            if weight.op.type != "VariableV2" or not _is_worth_it(weight):
                continue
            read = weight.value()
            readers = [op for op in read.consumers() if "/job:ps" not in op.device and op._id > since]
            if weight not in self.by_weight:
                with tf.name_scope("wire/"), tf.device(weight.device):
                    half = tf.cast(tf.stop_gradient(read), tf.float16)
                with tf.name_scope("wire/"), tf.device("/device:CPU:0"):
                    self.by_weight[weight] = tf.cast(half, tf.float32)
            rewire(read, self.by_weight[weight], readers)


def gradient(value: Any, weight: Any) -> Any:
    """As it arrives on the weight's ps."""
    if isinstance(value, tf.IndexedSlices) or not _is_worth_it(weight):
        return value
    with tf.name_scope("wire/"):
        half, unit = _halved(value)
        with tf.device(weight.device):
            return _whole(half, unit)


def _halved(value: Any) -> list[Any]:
    unit = tf.maximum(tf.reduce_max(tf.abs(value)), 1e-30) / _PEAK
    return [tf.cast(value * (1 / unit), tf.float16), unit]


def _whole(half: Any, unit: Any) -> Any:
    return tf.cast(half, tf.float32) * unit
