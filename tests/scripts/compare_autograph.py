"""Print whether a net's graph is the same with and without AutoGraph, and whether users' layers keep it."""

import json

import tensorflow.compat.v1 as tf

from trainer._base import autograph


class Own(tf.layers.Layer):
    def call(self, x):
        return x if tf.reduce_sum(x) > 0 else -x


def graph():
    with tf.Graph().as_default() as made:
        tf.set_random_seed(1)
        x = tf.layers.conv2d(tf.zeros([1, 4, 4, 1]), 2, 3, activation=tf.nn.relu)
        x = tf.layers.max_pooling2d(tf.layers.batch_normalization(x, training=True), 2, 2)
        Own()(tf.layers.dense(tf.layers.dropout(tf.layers.flatten(x), training=True), 3))
    return made.as_graph_def()


before = graph()
autograph.spare_tensorflows_own_layers()
after = graph()
print(json.dumps({"same": before == after, "branches": any(node.op == "Switch" for node in after.node)}))
