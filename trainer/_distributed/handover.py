"""Workers with their own copies begin from the chief's: its weights, optimizer and place in the data."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

from trainer._distributed.cluster import Member, ps_device


class Handover:
    def __init__(self, member: Member, state: list[Any]) -> None:
        """Of all variables so far. The optimizer's `state` is large, so it travels only in a resume."""
        kept = set(state)
        others = [variable for variable in tf.global_variables() if variable not in kept]
        self._step = tf.train.get_global_step()
        with tf.device(None), tf.device(member.cpu):
            self._weights = _spread(member, "weights", others)
            self._state = _spread(member, "state", [each for each in tf.global_variables() if each in kept])
            self._new_state = tf.variables_initializer(state)

    def run(self, session: Any) -> None:
        """Once on each worker. The chief does not wait for the others."""
        session.run(self._weights)
        session.run(self._state if session.run(self._step) else self._new_state)


def _spread(member: Member, name: str, variables: list[Any]) -> Any:
    by_ps: list[list[Any]] = [[] for _ in range(member.ps_count)]
    loads = [0] * member.ps_count
    for variable in sorted(variables, key=lambda each: -each.shape.num_elements()):
        ps = loads.index(min(loads))
        loads[ps] += variable.shape.num_elements()
        by_ps[ps].append(variable)
    return tf.group([_through(member, ps, name, those) for ps, those in enumerate(by_ps) if those])


def _through(member: Member, ps: int, name: str, variables: list[Any]) -> Any:
    others, types = member.worker_count - 1, [each.dtype.base_dtype for each in variables]
    values = [tf.identity(each) for each in variables] if member.is_chief else []
    with tf.device(ps_device(ps)):
        queue = tf.FIFOQueue(others, types, shared_name=f"handover_{name}")
        if member.is_chief:
            return tf.group([queue.enqueue(values) for _ in range(others)])
        values = tf.nest.flatten(queue.dequeue())
    return tf.group(list(map(_assign, variables, values)))


def _assign(variable: Any, value: Any) -> Any:
    with tf.device(variable.device):
        return variable.assign(value, read_value=False)
