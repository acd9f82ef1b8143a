"""Image classification: a net, its loss and its validation."""

from __future__ import annotations

import argparse
import itertools
from pathlib import Path
from typing import Any, Callable

import tensorflow.compat.v1 as tf

from trainer import nets
from trainer.images import ImageFolder
from trainer.model import Feed, Metrics, Model


def seeded_dropout(seed: int, position: Any, feed: Feed) -> Callable[[Any, float], Any]:
    """Dropout that depends on an example's place in the stream, not on which worker reads it or when."""
    layers = itertools.count()

    def dropout(x: Any, rate: float) -> Any:
        with tf.name_scope("dropout"):
            shape = tf.concat([[tf.shape(x)[0], feed.workers], tf.shape(x)[1:]], axis=0)
            key = tf.stack([tf.constant((next(layers) << 32) + seed, tf.int64), position])
            kept = tf.random.stateless_uniform(shape, key)[:, feed.worker] >= rate
            return x * tf.reshape(tf.cast(kept, x.dtype), tf.shape(x)) / (1 - rate)

    return dropout


def _scores(logits: Any, labels: Any) -> dict[str, Any]:
    with tf.name_scope("scores"):
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        hits = tf.cast(tf.equal(tf.argmax(logits, axis=1), labels), tf.float32)
        return {"loss": tf.reduce_mean(losses), "accuracy": tf.reduce_mean(hits)}


class Classifier(Model):
    def __init__(self, flags: argparse.Namespace) -> None:
        self._flags = flags
        self._net = tf.make_template(flags.net, nets.find(flags.net))
        self._data = ImageFolder(Path(flags.dataset_dir))
        self._weights: list[Any] = []

    def describe(self) -> dict[str, Any]:
        height, _, channels = self._data.shape
        return {
            "net": self._flags.net,
            "classes": self._data.classes,
            "size": height,
            "channels": channels,
            "mean_bgr": self._data.mean_bgr,
        }

    def build_training(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        flags = self._flags
        with tf.device(feed.cpu), tf.name_scope("input"):
            dataset = self._data.training(flags.seed, feed.start, flags.batch_size, feed.worker, feed.workers)
            iterator = tf.data.make_initializable_iterator(dataset)
            position, images, labels = iterator.get_next()
        logits = self._net(images, len(self._data.classes), True, seeded_dropout(flags.seed, position, feed))
        # Listed now, before the optimizer adds its own variables under the net's name.
        self._weights = [variable.value() for variable in self._net.global_variables]
        return iterator.initializer, _scores(logits, labels)

    def build_validation(self, cpu: str) -> Callable[[Any, Callable[[], None]], Metrics] | None:
        with tf.device(cpu):
            dataset = self._data.validation(self._flags.batch_size)
            if dataset is None:
                return None
            iterator = tf.data.make_initializable_iterator(dataset)
            images, labels = iterator.get_next()
        scores = _scores(self._net(images, len(self._data.classes), False, lambda x, rate: x), labels)
        batch = (tf.size(labels), scores)

        def validate(session: Any, alive: Callable[[], None]) -> Metrics:
            session.run(iterator.initializer)
            # One copy serves every batch: it crosses the network once, and async workers cannot change it.
            weights = dict(zip(self._weights, session.run(self._weights)))
            examples, sums = 0, dict.fromkeys(scores, 0.0)
            while True:
                try:
                    count, means = session.run(batch, weights)
                except tf.errors.OutOfRangeError:
                    return {name: total / examples for name, total in sums.items()}
                examples += int(count)
                for name, mean in means.items():
                    sums[name] += float(mean) * int(count)
                alive()

        return validate
