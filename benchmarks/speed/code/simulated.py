"""As many weights as ResNet-50 has. A wait stands in for the GPU, which would also update them."""

import time
from typing import Any

import tensorflow.compat.v1 as tf

_WEIGHTS, _VARIABLES, _ROW = 25_600_000, 50, 1024
_SECONDS = 0.25


def logits(images: Any, classes: int, training: bool) -> Any:
    shape = [_WEIGHTS // _VARIABLES // _ROW, _ROW]
    start = tf.random_normal_initializer(stddev=0.01)
    tables = [tf.get_variable(f"table{n}", shape, initializer=start) for n in range(_VARIABLES)]
    # A step changes one row of each, which costs the CPU little. An exchange still moves them whole.
    rows = tf.add_n([tf.gather(table, [0]) for table in tables])[:, :classes]
    with tf.control_dependencies([images]):
        waits = [tf.py_func(lambda: time.sleep(_SECONDS), [], [])] if training else []
    with tf.control_dependencies(waits):
        return tf.layers.dense(tf.layers.flatten(tf.identity(images)), classes) + rows
