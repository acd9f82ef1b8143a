"""Print as JSON the scalars in the newest checkpoint of each folder."""

import json
import sys

import tensorflow as tf

readers = [tf.train.load_checkpoint(tf.train.latest_checkpoint(folder)) for folder in sys.argv[1:]]
values = [{name: each.get_tensor(name) for name in each.get_variable_to_shape_map()} for each in readers]
print(json.dumps([{name: float(value.sum()) for name, value in each.items()} for each in values]))
