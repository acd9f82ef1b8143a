"""A worker's own copies of weights that do not change, so that these cross the network only once."""

from __future__ import annotations

from typing import Any, Iterator

import tensorflow.compat.v1 as tf


def read_from_copies(weights: list[Any], device: str, since: int = 0) -> Any:
    """For the operations made after the graph's version `since`. Returns one that fills the copies."""
    fills = []
    for weight in (weight for weight in weights if "/job:ps" in weight.device):
        uses = [use for use in _uses(weight.op.outputs[0]) if use[0]._id > since]
        with tf.device(None), tf.device(device), tf.name_scope("frozen/"):
            copy = tf.Variable(weight.read_value(), trainable=False, collections=[], use_resource=False)
            for user, given, rows in uses:
                rewire(given, copy.value() if rows is None else tf.gather(copy, rows), [user])
        fills.append(copy.initializer)
    return tf.group(fills)


def _uses(tensor: Any, rows: Any = None) -> Iterator[tuple[Any, Any, Any]]:
    """Each operation on the worker that takes a variable's value; the tensor; and its rows, if not all."""
    is_a_value = tensor.dtype != tf.resource and not tensor.dtype._is_ref_dtype
    for op in tensor.consumers():
        if is_a_value and "/job:ps" not in op.device:
            yield op, tensor, rows
        elif op.type in ("Identity", "ReadVariableOp"):
            yield from _uses(op.outputs[0], rows)
        elif op.type in ("GatherV2", "ResourceGather") and rows is None:
            yield from _uses(op.outputs[0], op.inputs[1])


def rewire(old: Any, new: Any, users: list[Any]) -> None:
    for op in users:
        for index in [index for index, given in enumerate(op.inputs) if given is old]:
            op._update_input(index, new)
