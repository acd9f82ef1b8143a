"""Image classification: a net, its input, its loss and its validation."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, Callable

import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain
from trainer._data.records import RecordFile
from trainer._distributed.cluster import Member
from trainer._evaluation.labelling import summed_loss
from trainer._model.interface import Feed, Metrics, Tower, Validation
from trainer._vision import draws, images
from trainer._vision.inference import Inference
from trainer._vision.network import Network
from trainer._vision.picture_model import PictureModel
from trainer._vision.recipe import Recipe

_SAMPLES = 4


class Classifier(PictureModel):
    def __init__(self, flags: argparse.Namespace, member: Member) -> None:
        recipe = Recipe(net=flags.net, crop_size=flags.crop_size, **images.describe(Path(flags.dataset_dir)))
        if flags.crop_size > recipe.size:
            raise CannotTrain(
                f"crop_size is {flags.crop_size}, but the pictures' side is {recipe.size}. Lower it."
            )
        super().__init__(flags, member, recipe, Network(flags.net, len(recipe.classes)))

    def build_input(self, feed: Feed) -> tuple[Any, Any]:
        prepared = self._pictures(feed).map(
            lambda position, pixels, labels: (position, self._recipe.normalised(pixels), labels)
        )
        if self.flags.synthetic:
            prepared = prepared.take(1).cache().repeat()
        iterator = tf.data.make_initializable_iterator(prepared.prefetch(2))
        return iterator.initializer, iterator.get_next()

    def build_tower(self, feed: Feed, batch: Any, rows: slice) -> Tower:
        position, inputs, labels = batch
        with tf.name_scope("input/"):
            inputs = tf.cast(inputs[rows], tf.float16 if self.flags.use_fp16 else tf.float32)
            labels = labels[rows]
        logits, statistics = self._network(inputs, True, draws.dropout(feed, position, rows))
        with tf.name_scope("scores"):
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
            hits = tf.cast(tf.equal(tf.argmax(logits, axis=1), labels), tf.float32)
            return Tower({"loss": tf.reduce_mean(losses), "accuracy": tf.reduce_mean(hits)}, statistics)

    def build_samples(self, feed: Feed) -> Any:
        _, pixels, _ = tf.data.experimental.get_single_element(self._pictures(feed).take(1))
        return tf.summary.image("samples", pixels, _SAMPLES)

    def validation(self, config: Any) -> Validation | None:
        return _Validation(self._recipe, config, self._val, self.flags.batch_size) if self._val else None

    def _pictures(self, feed: Feed) -> Any:
        def augment(position: Any, pixels: Any, labels: Any) -> tuple[Any, Any, Any]:
            return position, draws.augmented(pixels, feed, position, self._recipe, self.flags.flip), labels

        return images.endless(self._train, self._recipe, feed).map(augment)


class _Validation(Inference, Validation):
    def __init__(self, recipe: Recipe, config: Any, examples: RecordFile, batch_size: int) -> None:
        super().__init__(recipe, config)
        self._examples, self._batch_size = examples, batch_size

    def scores(self, alive: Callable[[], None]) -> Metrics:
        loss, hits = 0.0, 0
        for pixels, labels in images.once(self._examples, self.recipe, self._batch_size):
            logarithms = self.session.run(self.logarithms, {self.pixels: pixels})
            loss += summed_loss(logarithms, labels)
            hits += int((logarithms.argmax(axis=1) == labels).sum())
            alive()
        return {"loss": loss / len(self._examples), "accuracy": hits / len(self._examples)}
