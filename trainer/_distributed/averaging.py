"""Averaging the workers' own copies of the weights through the ps, which keep nothing between exchanges."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._distributed import wire
from trainer._distributed.cluster import NEVER_STALE, Member, ps_device

_SMALLEST_SPLIT, _LARGEST_PIECE = 50_000, 4_000_000  # numbers
_ONLY_READ = ("Identity", "ReadVariableOp", "ResourceGather", "VariableShape", "VarIsInitializedOp")


class Averaging:
    """Run `begin` once, when all copies are equal. Then `snapshot`, `exchange` and `correct`, in turn.

    A worker may train during `exchange`, since `correct` keeps what it has learnt since the snapshot.
    """

    def __init__(
        self, member: Member, trained: list[Any], others: list[Any], halved: bool, phase: str = ""
    ) -> None:
        statistics = [weight for weight in others if weight.dtype.is_floating and _changes(weight)]
        with tf.device(None), tf.device(member.cpu):
            vectors = [_Vector(member, f"weights{phase}", trained, halved)]
            if statistics:  # never halved: rounding could make a small variance negative
                vectors.append(_Vector(member, f"statistics{phase}", statistics, False))
            self.begin = tf.group([each.begin for each in vectors])
            self.snapshot = tf.group([each.snapshot for each in vectors])
            self.exchange = tf.group([each.exchange for each in vectors])
            self.correct = tf.group([each.correct for each in vectors])


class _Vector:
    """Some variables end to end, so that every ps gets an equal part whatever their sizes."""

    def __init__(self, member: Member, name: str, variables: list[Any], halved: bool) -> None:
        sizes = [variable.shape.num_elements() for variable in variables]
        now = tf.concat([tf.reshape(tf.cast(each, tf.float32), [-1]) for each in variables], 0)
        # The last mean; and the snapshot, until the exchange turns it into the correction.
        mean, held = (
            tf.Variable(
                tf.zeros([sum(sizes)]),
                trainable=False,
                collections=[],
                name=f"{name}_{role}",
                use_resource=False,
            )
            for role in ("mean", "held")
        )
        self.begin, self.snapshot = mean.assign(now).op, held.assign(now).op
        pieces = tf.split(held - mean, _pieces(sum(sizes), member.ps_count))
        means, sent = zip(*(_mean(member, f"{name}_{n}", n, each, halved) for n, each in enumerate(pieces)))
        change = tf.concat(means, 0)
        self.exchange = tf.group(held.assign(mean.assign_add(change) - held), *sent)
        self.correct = tf.group(list(map(_add, variables, tf.split(held, sizes))))


def _pieces(size: int, ps_count: int) -> list[int]:
    count = ps_count * math.ceil(size / ps_count / _LARGEST_PIECE) if size >= _SMALLEST_SPLIT else 1
    return list(np.diff([size * index // count for index in range(count + 1)]))


def _mean(member: Member, name: str, number: int, piece: Any, halved: bool) -> tuple[Any, Any]:
    """The mean of all workers' pieces, and what this worker must run for all to get it."""
    offered = wire._halved(piece) if halved else [piece]
    with tf.device(None), tf.device(f"{ps_device(number % member.ps_count)}/device:CPU:0"):
        accumulator = tf.ConditionalAccumulator(tf.float32, piece.shape, shared_name=f"sum_{name}")
        sent = [accumulator.apply_grad(wire._whole(*offered) if halved else piece, NEVER_STALE)]
        # An accumulator gives its mean once, so the chief has the ps queue it for each worker.
        types = [each.dtype for each in offered]
        queues = {
            worker: tf.FIFOQueue(1, types, shared_name=f"mean_{name}_{worker}")
            for worker in range(member.worker_count)
            if member.is_chief or worker == member.index
        }
        if member.is_chief:
            mean = accumulator.take_grad(member.worker_count)
            answer = wire._halved(mean) if halved else [mean]
            sent += [queue.enqueue(answer) for queue in queues.values()]
        arrived = queues[member.index].dequeue()
    return tf.reshape(wire._whole(*arrived) if halved else arrived, piece.shape), tf.group(sent)


def _add(variable: Any, flat: Any) -> Any:
    change = tf.cast(tf.reshape(flat, variable.shape), variable.dtype.base_dtype)
    with tf.device(variable.device):
        return variable.assign_add(change, read_value=False)


def _changes(variable: Any) -> bool:
    """As BatchNorm's statistics do, and a frozen kernel does not."""
    users = variable.op.outputs[0].consumers()
    return any(op is not variable.initializer and op.type not in _ONLY_READ for op in users)
