"""Save a checkpoint as users' scripts do, with a queue, devices and switches, and print an answer as JSON."""

import json
import sys

import numpy as np
import tensorflow as tf

tf.set_random_seed(0)
with tf.device("/cpu:0"):
    x = tf.placeholder_with_default(
        tf.data.Dataset.from_tensors(tf.ones([8, 4])).repeat().make_one_shot_iterator().get_next(),
        [None, 4],
        "x",
    )
    keep_prob, training = (
        tf.placeholder(tf.float32, name="keep_prob"),
        tf.placeholder(tf.bool, [], "training"),
    )
    maps = tf.layers.conv2d(tf.reshape(x, [-1, 2, 2, 1]), 4, 1)
    maps = tf.nn.relu(tf.layers.batch_normalization(maps, momentum=0.5, training=training))
    hidden = tf.layers.batch_normalization(
        tf.layers.dense(tf.layers.flatten(maps), 6), momentum=0.5, training=training
    )
    tf.layers.dense(tf.nn.dropout(x, rate=0.5), 2, name="always_dropped")
    tf.layers.batch_normalization(x, training=True, name="always_training")
    y = tf.nn.softmax(tf.layers.dense(tf.nn.dropout(hidden, keep_prob), 3), name="y")
step = [
    tf.train.AdamOptimizer(0.01).minimize(-tf.reduce_mean(y[:, 0])),
    *tf.get_collection(tf.GraphKeys.UPDATE_OPS),
]
examples = np.random.RandomState(0).randn(50, 4).astype(np.float32)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    for _ in range(5):
        session.run(step, {x: examples, keep_prob: 0.5, training: True})
    tf.train.Saver().save(session, f"{sys.argv[1]}/mine")
    np.save(f"{sys.argv[1]}/examples.npy", examples)
    print(json.dumps(session.run(y, {x: examples[:1], keep_prob: 1, training: False}).tolist()))
