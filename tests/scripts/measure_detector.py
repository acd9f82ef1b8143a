"""Print as JSON SSD300's sizes, and the multibox loss of the arrays in an .npz file."""

import json
import sys

import numpy as np
import tensorflow as tf

from trainer._vision.recipe import Recipe
from trainer.detection import loss
from trainer.detection.inference import Inference

net = Inference(Recipe("ssd300", list("abcdefghijklmnopqrst"), 64, 3, [0, 0, 0]), None)
given = np.load(sys.argv[1])
arrays = [tf.constant(given[name]) for name in ("offsets", "logits", "wanted_offsets", "wanted_labels")]
found = {
    "input": net.pixels.shape.as_list(),
    "outputs": {name: tensor.shape.as_list() for name, tensor in net.outputs.items()},
    "parameters": sum(weight.shape.num_elements() for weight in net.weights),
    **{name: float(value) for name, value in tf.Session().run(loss.multibox(*arrays)).items()},
}
print(json.dumps(found))
