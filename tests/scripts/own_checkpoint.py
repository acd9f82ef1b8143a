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
    hidden = tf.layers.batch_normalization(tf.layers.dense(x, 6, tf.nn.relu), momentum=0.5, training=training)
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
