"""An Estimator's functions, as users write them: a line through points."""

import numpy as np
import tensorflow as tf


def input_fn(mode, params):
    x = np.random.RandomState(len(params["split"])).randn(64, 2).astype(np.float32)
    points = tf.data.Dataset.from_tensor_slices(({"x": x}, x @ np.float32([[2], [-3]])))
    if mode == tf.estimator.ModeKeys.TRAIN:
        points = points.shard(params["workers"], params["worker"]).repeat()
    return points.batch(params["batch_size"])


def endless_input_fn(mode, params):
    if mode == tf.estimator.ModeKeys.EVAL:
        print("validating", flush=True)
    return input_fn(mode, params).repeat()


def model_fn(features, labels, mode, params):
    y = tf.layers.dense(features["x"], 1, name="line")
    if mode == tf.estimator.ModeKeys.PREDICT:
        return tf.estimator.EstimatorSpec(mode, {"y": y})
    loss = tf.losses.mean_squared_error(labels, y)
    step = tf.train.GradientDescentOptimizer(params["lr"]).minimize(loss, tf.train.get_global_step())
    metrics = {"error": tf.metrics.mean_absolute_error(labels, y)}
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step, eval_metric_ops=metrics)
