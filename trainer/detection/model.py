"""A detector, its input, its loss and its validation."""

from __future__ import annotations

import argparse
import re
from pathlib import Path
from typing import Any, Callable, Iterable

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._base import faults
from trainer._data import stream
from trainer._data.records import RecordFile
from trainer._distributed.cluster import Member
from trainer._model import pretrained
from trainer._model.interface import Feed, Metrics, Tower, Validation
from trainer._vision import draws, images
from trainer._vision.picture_model import PictureModel
from trainer._vision.recipe import Recipe
from trainer.detection import augmentation, boxes, examples, loss
from trainer.detection.inference import Inference
from trainer.detection.network import DetectorNetwork

_SAMPLES = 4
_BATCHES_AT_ONCE = 4


class Detector(PictureModel):
    _network: DetectorNetwork

    def __init__(self, flags: argparse.Namespace, member: Member) -> None:
        data = images.describe(Path(flags.dataset_dir), "boxes")
        recipe = Recipe(flags.net, conventions=pretrained.conventions_of(flags), **data)
        super().__init__(flags, member, recipe, DetectorNetwork(recipe))

    def build_input(self, feed: Feed) -> tuple[Any, Any]:
        def prepare(position: int, batch: Any) -> list[Any]:
            views = self._views(feed, position, batch)
            rows = [(pixels, *boxes.targets(self._network.defaults, objects)) for pixels, objects in views]
            return [np.stack(column) for column in zip(*rows)]

        def prepared(position: Any, batch: Any) -> tuple[Any, ...]:
            count = len(self._network.defaults)
            shapes = [self._network.recipe.shape, [count, 4], [count]]
            parts = tf.py_func(prepare, [position, batch], [tf.uint8, tf.float32, tf.int64])
            return tuple(tf.reshape(part, [feed.batch_size, *shape]) for part, shape in zip(parts, shapes))

        batches = stream.of_records(self._train, feed).map(prepared, _BATCHES_AT_ONCE)
        iterator = tf.data.make_initializable_iterator(batches.prefetch(1))
        return iterator.initializer, iterator.get_next()

    def build_tower(self, feed: Feed, batch: Any, rows: slice) -> Tower:
        with tf.name_scope("input/"):
            pixels, offsets, labels = (part[rows] for part in batch)
            inputs = tf.cast(
                self._recipe.normalised(pixels), tf.float16 if self.flags.use_fp16 else tf.float32
            )
        (given_offsets, logits), statistics = self._network(inputs, True, lambda x, rate: x)
        with tf.name_scope("scores"):
            return Tower(
                loss.multibox(given_offsets, logits, offsets, labels, self._class_weights), statistics
            )

    def build_samples(self, feed: Feed) -> Any:
        def draw(position: int, batch: Any) -> Any:
            return np.stack([_outlined(*view) for view in self._views(feed, position, batch[:_SAMPLES])])

        first = tf.data.experimental.get_single_element(stream.of_records(self._train, feed).take(1))
        return tf.summary.image("samples", tf.py_func(draw, first, tf.uint8), _SAMPLES)

    def validation(self, config: Any) -> Validation | None:
        return _Validation(self._recipe, config, self._val, self.flags.batch_size) if self._val else None

    def _is_backbone(self, name: str) -> bool:
        return bool(re.match(self._network._backbone._BACKBONE, name.partition("/")[2]))

    def _labels(self) -> Iterable[int]:
        for index in range(len(self._train)):
            yield from examples.parsed(self._train[index], self._recipe)[1].labels

    def _views(self, feed: Feed, position: int, batch: Any) -> list[tuple[Any, boxes.Objects]]:
        """Chance depends on an example's place in the stream, as it does for the classifier."""
        size, views = self._network.recipe.size, []
        for row, record in enumerate(batch):
            chance = draws._for_numpy(feed, position, row)
            with faults.in_input():
                pixels, objects = examples.parsed(record, self._recipe)
            views.append(augmentation.augmented(pixels, objects, size, self.flags.flip, chance))
        return views


def _outlined(pixels: Any, objects: boxes.Objects) -> Any:
    drawn = pixels.copy()
    for left, top, right, bottom in (objects.boxes * (len(pixels) - 1)).round().astype(int):
        drawn[[top, bottom], left : right + 1] = drawn[top : bottom + 1, [left, right]] = (255, 255, 0)
    return drawn


class _Validation(Inference, Validation):
    def __init__(self, recipe: Recipe, config: Any, file: RecordFile, batch_size: int) -> None:
        super().__init__(recipe, config)
        self._file, self._batch_size = file, batch_size

    def scores(self, alive: Callable[[], None]) -> Metrics:
        results = self.test(self._file, self._batch_size, lambda rows: alive())
        return {"loss": results["loss"], "mAP": results["mAP"]}
