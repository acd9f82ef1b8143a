"""Its addresses and its folder are written into it, it reads its place from variables, and it is for 1.x."""

import os
import tempfile

import tensorflow as tf

cluster = {"ps": ["pc1.example.org:2222"], "worker": ["pc2.example.org:2222", "pc3.example.org:2222"]}
role, rank = os.environ["ROLE"], int(os.environ["RANK"])
print("temp", tempfile.gettempdir(), "TensorFlow", tf.__version__)
server = tf.train.Server(cluster, role, rank)
if role == "ps" or rank:
    server.join()
with tf.device(tf.train.replica_device_setter(cluster=cluster)):
    x = tf.placeholder(tf.float32, [None, 2, 2, 1], "x")
    hidden = tf.layers.max_pooling2d(tf.layers.conv2d(x, 2, 1), 2, 1)
    y = tf.identity(tf.layers.dense(tf.layers.flatten(hidden), 1), "y")
    train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(y - 1), tf.train.create_global_step())
with tf.train.MonitoredTrainingSession(server.target, checkpoint_dir="./checkpoints/") as session:
    for _ in range(7):
        session.run(train, {x: [[[[1], [0]], [[0], [1]]]]})
