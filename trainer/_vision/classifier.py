"""Image classification: a net, its input, its loss and its validation."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, Callable, Iterable

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain
from trainer._data.records import RecordFile
from trainer._distributed import parts
from trainer._distributed.cluster import Member
from trainer._evaluation.labelling import summed_loss
from trainer._model import losses, pretrained, weights
from trainer._model.interface import Feed, Metrics, Tower, Validation
from trainer._vision import draws, images, survey
from trainer._vision.inference import Inference
from trainer._vision.jitter import Jitter
from trainer._vision.network import Network
from trainer._vision.picture_model import PictureModel
from trainer._vision.recipe import Recipe
from trainer.nets._layers import FEATURE_SCALE, FEATURES

_SAMPLES = 4
_PICTURES_MEASURED = 16
_LENGTH_OF_FEATURES = 70.0  # with which Adam at its default rate fits a head in a hundred steps


class Classifier(PictureModel):
    def __init__(self, flags: argparse.Namespace, member: Member) -> None:
        data = images.describe(Path(flags.dataset_dir))
        recipe = Recipe(
            flags.net, crop_size=flags.crop_size, conventions=pretrained.conventions_of(flags), **data
        )
        if flags.crop_size > recipe.size:
            raise CannotTrain(
                f"crop_size is {flags.crop_size}, but the pictures' side is {recipe.size}. Lower crop_size."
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
            each = losses.cross_entropy(logits, labels, self.flags.label_smoothing, self._class_weights)
            hits = tf.cast(tf.equal(tf.argmax(logits, axis=1), labels), tf.float32)
            return Tower({"loss": tf.reduce_mean(each), "accuracy": tf.reduce_mean(hits)}, statistics)

    def build_samples(self, feed: Feed) -> Any:
        _, pixels, _ = tf.data.experimental.get_single_element(self._pictures(feed).take(1))
        return tf.summary.image("samples", pixels, _SAMPLES)

    def validation(self, config: Any) -> Validation | None:
        return _Validation(self._recipe, config, self._val, self.flags.batch_size) if self._val else None

    def _labels(self) -> Iterable[int]:
        return (survey.example(self._train, index)[0] for index in range(len(self._train)))

    def _fit_new_head(self, session: Any) -> None:
        """Backbones' features differ tenfold in length. Scaled alike, they all suit one learning rate."""
        net = Inference(self._recipe, self._config)
        weights.assign(net.session, net.weights, parts.read(session, self.weights))
        chosen = np.linspace(0, self.examples - 1, _PICTURES_MEASURED).astype(int)
        pixels = np.stack(
            [survey.example(self._train, index)[1].reshape(self._recipe.shape) for index in chosen]
        )
        with net.session:
            (features,) = net.session.run(net.session.graph.get_collection(FEATURES), {net.pixels: pixels})
        scale = next(weight for weight in self.weights if weight.op.name.endswith(FEATURE_SCALE))
        scale.load(_LENGTH_OF_FEATURES / (np.linalg.norm(features, axis=1).mean() or 1), session)

    def _pictures(self, feed: Feed) -> Any:
        jitter = Jitter(self.flags.crop_area, self.flags.rotation, self.flags.color_jitter)
        still_to_crop = self._recipe._replace(crop_size=0) if jitter.moves else self._recipe

        def augment(position: Any, pixels: Any, labels: Any) -> tuple[Any, Any, Any]:
            if jitter != Jitter():
                pixels = draws._jittered(pixels, feed, position, self._recipe, jitter)
            return position, draws.augmented(pixels, feed, position, still_to_crop, self.flags.flip), labels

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
