"""Workers with their own copies begin from the chief's: its weights, optimizer and place in the data."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from trainer._distributed.cluster import Member, ps_device


def build(member: Member, variables: list[Any]) -> Any:
    """What each worker runs once. The chief's does not wait for the others."""
    by_ps: list[list[Any]] = [[] for _ in range(member.ps_count)]
    loads = [0] * member.ps_count
    for variable in sorted(variables, key=lambda each: -each.shape.num_elements()):
        ps = loads.index(min(loads))
        loads[ps] += variable.shape.num_elements()
        by_ps[ps].append(variable)
    with tf.device(None), tf.device(member.cpu):
        return tf.group([_through(member, ps, those) for ps, those in enumerate(by_ps) if those])


def _through(member: Member, ps: int, variables: list[Any]) -> Any:
    others = member.worker_count - 1
    values = [tf.identity(each) for each in variables] if member.is_chief else []
    with tf.device(ps_device(ps)):
        queue = tf.FIFOQueue(others, [each.dtype.base_dtype for each in variables], shared_name="handover")
        if member.is_chief:
            return tf.group([queue.enqueue(values) for _ in range(others)])
        values = tf.nest.flatten(queue.dequeue())
    return tf.group(list(map(_assign, variables, values)))


def _assign(variable: Any, value: Any) -> Any:
    with tf.device(variable.device):
        return variable.assign(value, read_value=False)
