"""The shapes of the tensors that go between a worker and a ps in the graph of an event file."""

import json
import sys

import tensorflow.compat.v1 as tf

graph = tf.GraphDef.FromString(
    next(e.graph_def for e in tf.train.summary_iterator(sys.argv[1]) if e.graph_def)
)
nodes = {node.name: node for node in graph.node}
shapes = []
for node in graph.node:
    for name, _, output in (each.partition(":") for each in node.input if each[0] != "^"):
        if ("/job:ps" in node.device) != ("/job:ps" in nodes[name].device):
            shape = nodes[name].attr["_output_shapes"].list.shape[int(output or 0)]
            shapes.append([each.size for each in shape.dim])
print(json.dumps(shapes))
