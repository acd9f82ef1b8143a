"""Print as JSON a SavedModel's answers to texts under stock TensorFlow 1.14. It imports nothing of ours."""

import json
import sys

import tensorflow as tf

with tf.Session() as session:
    graph = tf.saved_model.load(session, ["serve"], sys.argv[1])
    signature = graph.signature_def["serving_default"]
    fetches = {name: each.name for name, each in signature.outputs.items()}
    ids = session.graph.get_tensor_by_name("ids:0")
    answers, numbers = session.run((fetches, ids), {signature.inputs["text"].name: json.loads(sys.argv[2])})
found = {
    "classes": [name.decode() for name in answers["class"]],
    "ids": numbers.tolist(),
    "devices": sorted({node.device for node in graph.graph_def.node if "job:" in node.device}),
}
print(json.dumps(found))
