"""Print as JSON the nodes of the graph in a folder's event file: each one's op and inputs, by name."""

import json
import sys
from pathlib import Path

import tensorflow as tf

if __name__ == "__main__":
    (file,) = Path(sys.argv[1]).glob("events.out.tfevents.*")
    (graph,) = [event.graph_def for event in tf.train.summary_iterator(str(file)) if event.graph_def]
    nodes = tf.GraphDef.FromString(graph).node
    print(json.dumps({node.name: {"op": node.op, "inputs": list(node.input)} for node in nodes}))
