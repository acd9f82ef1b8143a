"""Lookup tables as constants, so that an export needs no initialising, and keeps what training put in."""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import gen_lookup_ops

_READERS = ("LookupTableFind", "LookupTableSize")
_MOST_COMPARED = 1000  # keys, each of which is compared with each input


def make_constant(graph: Any, session: Any) -> None:
    for node in [node for node in graph.node if node.op.startswith(_READERS)]:
        original = session.graph.get_operation_by_name(node.name)
        keys, values = _contents(original.inputs[0], session)
        with tf.Graph().as_default() as part, tf.name_scope(f"{node.name}/constant/"):
            given = [tf.placeholder(each.dtype) for each in original.inputs[1:]]
            result = _looked_up(keys, values, *given) if given else tf.constant(len(keys), tf.int64)
        sources = {each.op.name: name for each, name in zip(given, node.input[1:])}
        for new in part.as_graph_def().node:
            new.input[:] = [sources.get(name, name) for name in new.input]
            if new.name == result.op.name:
                new.name = node.name
                node.CopyFrom(new)
            elif new.name not in sources:
                graph.node.extend([new])


def _contents(handle: Any, session: Any) -> tuple[Any, Any]:
    table = handle.op
    while "key_dtype" not in table.node_def.attr:  # it may be handed into a loop or a branch
        table = table.inputs[0].op
    export = (
        gen_lookup_ops.lookup_table_export_v2 if "V2" in table.type else gen_lookup_ops.lookup_table_export
    )
    with session.graph.as_default():
        keys, values = session.run(
            export(table.outputs[0], *map(table.get_attr, ("key_dtype", "value_dtype")))
        )
    if "Dense" in table.type:  # these list every bucket, with the empty key in many
        keys, values = (
            keys[:, 0],
            values.reshape([-1, *tf.TensorShape(table.get_attr("value_shape")).as_list()]),
        )
        first = list({key: row for row, key in reversed(list(enumerate(keys)))}.values())
        return keys[first], values[first]
    return keys, values


def _looked_up(keys: Any, values: Any, wanted: Any, default: Any) -> Any:
    known, flat = tf.constant(keys, wanted.dtype), tf.reshape(wanted, [-1])
    if wanted.dtype.is_integer and len(keys) <= _MOST_COMPARED:  # TFLite 1.14 cannot run `unique`
        hits = tf.cast(tf.equal(tf.reshape(flat, [-1, 1]), known), tf.float32)
        rows = tf.cast(len(keys) - tf.reduce_sum(hits * list(range(len(keys), 0, -1)), 1), tf.int32)
    else:  # it numbers things in the order that it meets them, so a known key gets its own row
        rows = tf.minimum(tf.unique(tf.concat([known, flat], 0))[1][len(keys) :], len(keys))
    last = tf.reshape(default, [1, *values.shape[1:]])
    return tf.gather(
        tf.concat([tf.constant(values, default.dtype), last], 0), tf.reshape(rows, tf.shape(wanted))
    )
