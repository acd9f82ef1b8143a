"""A canned Estimator that finds its place in TF_CONFIG."""

import sys

import tensorflow as tf


def examples():
    return tf.data.Dataset.from_tensors(({"x": [[1.0], [2.0]]}, [[2.0], [4.0]])).repeat()


estimator = tf.estimator.DNNRegressor(
    [8],
    [tf.feature_column.numeric_column("x")],
    activation_fn=tf.identity,  # some starts leave all eight ReLUs dead
    config=tf.estimator.RunConfig(sys.argv[1], tf_random_seed=1),
)
tf.estimator.train_and_evaluate(
    estimator,
    tf.estimator.TrainSpec(examples, max_steps=200),
    tf.estimator.EvalSpec(examples, steps=1, start_delay_secs=0, throttle_secs=1),
)
