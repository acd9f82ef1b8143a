"""The graph that TensorBoard draws: one training step, in a few boxes.

It is a renamed copy. The real names cannot be tidied, because checkpoints go by them.
"""

from __future__ import annotations

from typing import Any

import tensorflow.compat.v1 as tf

# Where nodes go, by the start of their name.
_MOVES = {
    "current_loss_scale": "update/current_loss_scale",
    "good_steps": "update/good_steps",
    "global_step": "update/global_step",
    "input_positions": "update/input_positions",
}


def of_step(fetches: Any, optimizer_state: list[Any]) -> Any:
    """A GraphDef of what `fetches` need, so without savers, initialisers or validation."""
    # An optimizer's slots are named after their weights, and would crowd the net's box.
    moves = {v.op.name: f"update/state/{v.op.name}" for v in optimizer_state}
    moves.update(_MOVES)

    def moved(name: str) -> str:
        parts = name.split("/")
        for count in range(len(parts), 0, -1):
            start = "/".join(parts[:count])
            if start in moves:
                return moves[start] + name[len(start) :]
        return name

    whole = tf.get_default_graph().as_graph_def(add_shapes=True)
    needed = [getattr(fetch, "op", fetch).name for fetch in tf.nest.flatten(fetches)]
    drawing = tf.GraphDef(node=tf.graph_util.extract_sub_graph(whole, needed).node, versions=whole.versions)
    for node in drawing.node:
        node.name = moved(node.name)
        node.attr.pop("_class", None)  # it names other nodes, and is not drawn
        for index, source in enumerate(node.input):
            control = "^" if source.startswith("^") else ""
            name, colon, output = source.lstrip("^").partition(":")
            node.input[index] = control + moved(name) + colon + output
    return drawing
