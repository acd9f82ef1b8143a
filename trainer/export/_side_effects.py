"""What old scripts hang on their forward pass, and an export must do without."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import Any

import tensorflow.compat.v1 as tf

_CHANGES = re.compile("Assign|CountUpTo|(Resource)?(Apply|Scatter(?!Nd$|NdNonAliasing))")
_REPORTS = ("Assert", "PrintV2")


def remove(graph: Any) -> set[str]:
    """Returns the nodes that changed a variable and gave its value. Now they only give it."""
    changes = {node.name for node in graph.node if _CHANGES.match(node.op)}
    readers = defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name.lstrip("^").partition(":")[0]].append((node, name.startswith("^")))
    waiting = [*changes, *(node.name for node in graph.node if node.op in _REPORTS)]
    reached = set(waiting)
    while waiting:  # what only passes an effect on is an effect too; the rest stops waiting for it
        name = waiting.pop()
        for node, only_waits in readers[name]:
            if only_waits and f"^{name}" in node.input:
                node.input.remove(f"^{name}")
            elif not only_waits and node.name not in reached:
                reached.add(node.name)
                waiting.append(node.name)
    for node in graph.node:
        if node.op == "Print" or (node.name in changes and "T" in node.attr):
            kept = tf.NodeDef(name=node.name, op="Identity", input=node.input[:1], attr={"T": node.attr["T"]})
            node.CopyFrom(kept)
    return changes
