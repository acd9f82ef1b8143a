"""The TextCNN (Kim, 2014), as a model_fn."""

from __future__ import annotations

from functools import partial
from typing import Any

import tensorflow.compat.v1 as tf

from trainer._model import losses, optimizers
from trainer._model.freezing import Frozen
from trainer.estimator import text

LOGARITHMS = "logarithms"  # a collection: of the probabilities
_EMBEDDING = "textcnn/embedding"
_FROZEN = "frozen"  # a collection


def model_fn(features: dict[str, Any], labels: Any, mode: str, params: dict[str, Any]) -> Any:
    classes = params["dataset"]["classes"]
    ids = params["token_ids"](features["text"])
    with tf.variable_scope("textcnn"):
        logits = _logits(ids, len(classes), mode == tf.estimator.ModeKeys.TRAIN, params)
    _freeze(Frozen(params.get("freeze", ""), _EMBEDDING.__eq__))
    decay, step = params["moving_average_decay"], tf.train.get_global_step()
    averages, scaffold = decay and tf.train.ExponentialMovingAverage(decay, step), None
    if averages and mode != tf.estimator.ModeKeys.TRAIN:
        scaffold = tf.train.Scaffold(saver=tf.train.Saver(averages.variables_to_restore()))
    if mode == tf.estimator.ModeKeys.PREDICT:
        tf.add_to_collection(LOGARITHMS, tf.nn.log_softmax(logits))
        names = tf.gather(classes, tf.argmax(logits, axis=1))
        predictions = {"probabilities": tf.nn.softmax(logits), "class": names}
        return tf.estimator.EstimatorSpec(mode, predictions, scaffold=scaffold)
    each = losses.cross_entropy(logits, labels, 0, ())
    hits = tf.cast(tf.equal(tf.argmax(logits, axis=1), labels), tf.float32)
    loss = tf.reduce_mean(each)
    if mode == tf.estimator.ModeKeys.EVAL:
        # The Estimator's own loss is a mean over batches, in which a short last one would weigh too much.
        metrics = {"accuracy": tf.metrics.mean(hits), "average_loss": tf.metrics.mean(each)}
        return tf.estimator.EstimatorSpec(mode, loss=loss, eval_metric_ops=metrics, scaffold=scaffold)
    tf.summary.scalar("accuracy", tf.reduce_mean(hits))
    loss, update = _descend(logits, labels, params)
    if averages:
        with tf.control_dependencies([update]):
            update = averages.apply(tf.trainable_variables())
    return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=update)


def _freeze(frozen: Frozen) -> None:
    trainable = tf.get_collection_ref(tf.GraphKeys.TRAINABLE_VARIABLES)
    frozen.check(trainable)
    tf.get_collection_ref(_FROZEN).extend(weight for weight in trainable if weight in frozen)
    trainable[:] = [weight for weight in trainable if weight not in frozen]


def _descend(logits: Any, labels: Any, params: dict[str, Any]) -> tuple[Any, Any]:
    """The loss that is trained on, and the operation that does it."""
    step, training_labels = tf.train.get_global_step(), partial(text._labels, params.get("dataset_dir", ""))
    weights = losses.class_weights(
        params.get("class_weights", ""), params["dataset"]["classes"], training_labels
    )
    loss = tf.reduce_mean(losses.cross_entropy(logits, labels, params.get("label_smoothing", 0), weights))
    done = step / params["max_steps"] if params.get("cosine_decay") else None
    rate = optimizers.scheduled(params["lr"], params.get("warmup_steps", 0), done)
    races = params["optimizer"] == "adam" and params.get("workers", 1) > 1
    optimizer = (optimizers._AdamByRows if races else optimizers.BY_NAME[params["optimizer"]])(rate)
    gradients = optimizers.clipped(optimizer.compute_gradients(loss), params.get("clip_norm", 0))
    return loss, optimizer.apply_gradients(gradients, step)


def _logits(ids: Any, classes: int, training: bool, params: dict[str, Any]) -> Any:
    def dropped(x: Any) -> Any:
        return tf.nn.dropout(x, rate=params["dropout"]) if training else x

    length, size = int(ids.shape[1]), params["embedding_size"]
    start = tf.random_uniform_initializer(-0.05, 0.05)
    table = tf.get_variable("embedding", [params["token_count"], size], initializer=start)
    if training and params["token_dropout"]:
        ids *= tf.cast(tf.random.uniform(tf.shape(ids)) >= params["token_dropout"], ids.dtype)
    # Each row once, and looked up on the ps, so that neither the table nor repeated rows cross the network.
    rows, places = tf.unique(tf.reshape(ids, [-1])) if training else (ids, None)
    vectors = tf.nn.embedding_lookup(table, rows)
    vectors = tf.reshape(tf.gather(vectors, places) if training else vectors, [-1, 1, length, size])
    vectors, pooled = dropped(vectors), []
    for width in sorted({min(length, int(each)) for each in params["filter_widths"].split(",")}):
        found = tf.layers.conv2d(
            vectors, params["filters"], (1, width), activation=tf.nn.relu, name=f"conv{width}"
        )
        pooled.append(tf.layers.max_pooling2d(found, (1, length - width + 1), 1))
    features = tf.reshape(tf.concat(pooled, 3), [-1, len(pooled) * params["filters"]])
    return tf.layers.dense(dropped(features), classes, name="logits")
