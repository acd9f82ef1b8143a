"""The checkpoints that TensorFlow finds through a folder's `checkpoint` file."""

import json
import sys

import tensorflow.compat.v1 as tf

listed = tf.train.get_checkpoint_state(sys.argv[1]).all_model_checkpoint_paths
print(json.dumps({"latest": tf.train.latest_checkpoint(sys.argv[1]), "all": list(listed)}))
