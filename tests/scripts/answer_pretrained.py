"""A net's logits in inference and in a frozen tower, with converted weights: NET WEIGHTS.npz PIXELS.npy."""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._model import pretrained
from trainer._model.freezing import Frozen
from trainer._vision.network import Network
from trainer._vision.recipe import Recipe

net, path, pixels = sys.argv[1], Path(sys.argv[2]), np.load(sys.argv[3])
arrays = pretrained.read(str(path))
conventions = json.loads(path.with_name("trainer.json").read_text())["conventions"]
recipe = Recipe(net, [], pixels.shape[1], pixels.shape[3], [], conventions=conventions)
network = Network(net, len(arrays["logits/bias"]))
network._conventions = conventions
inputs = recipe.normalised(tf.constant(pixels))
logits = [network(inputs, False, lambda x, rate: x)[0]]
with Frozen("*", bool).with_batch_norm():
    logits.append(network(inputs, True, lambda x, rate: x)[0])
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    pretrained.load(session, network.weights, arrays, lambda name: "/logits/" not in name, path.name)
    print(json.dumps(np.array(session.run(logits)).tolist()))
