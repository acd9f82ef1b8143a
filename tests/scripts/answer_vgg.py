"""What SSD300's last layer of VGG-16 gives with converted weights: ssd300 WEIGHTS.npz PIXELS.npy."""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._model import pretrained
from trainer._vision.recipe import Recipe
from trainer.detection.nets import ssd300

path, pixels = Path(sys.argv[2]), np.load(sys.argv[3])
arrays = pretrained.read(str(path))
conventions = json.loads(path.with_name("trainer.json").read_text())["conventions"]
with tf.variable_scope("ssd300"):
    ssd300.features(Recipe("ssd300", [], 0, 3, [], conventions=conventions).normalised(pixels), False)
with tf.Session() as session:
    pretrained.load(session, tf.global_variables(), arrays, lambda name: name[7:] in arrays, path.name)
    print(json.dumps(session.run("ssd300/conv5_3/Relu:0").tolist()))
