"""A compiled tf.keras model and its batches, as the training loop needs them."""

from __future__ import annotations

import argparse
import logging
import sys
from pathlib import Path
from typing import Any, Callable, Iterator
from unittest import mock

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._base import faults
from trainer._base.errors import CannotTrain
from trainer._data import dataset, gaps
from trainer._distributed.cluster import Member
from trainer._model import weights
from trainer._model.interface import Feed, Metrics, Model, Tower, Validation
from trainer.keras import replicas, single
from trainer.keras.batches import Batches, Rows
from trainer.keras.optimizer import Compiled
from trainer.keras.single import Single

log = logging.getLogger(__name__)


class KerasModel(Model):
    validates_by_epoch = True
    splits_its_batch = True

    def __init__(self, flags: argparse.Namespace, member: Member) -> None:
        super().__init__(flags)
        self.name, self._devices = flags.model_fn, len(member.towers)
        self._dataset = (flags.dataset_dir and dataset.described(Path(flags.dataset_dir))) or {}
        # What a model_fn loads or sets reaches these variables in `begin`, from the single-device model.
        backend = sys.modules[tf.keras.backend.set_value.__module__]  # Keras's own layers call this one
        with mock.patch.multiple(backend, batch_set_value=mock.DEFAULT, set_value=mock.DEFAULT):
            self._model = single.build(flags.model_fn, self._dataset, training=True)
        self._weights = single.weights_of(self._model)
        self._batches = Batches(flags.input_fn, flags, self._model)
        self._batches_in_an_epoch = self._batches.count("train")
        self._first = next(self._batches.once("train", 1), None)
        if not self._first:
            raise CannotTrain(f"The input_fn {flags.input_fn} gives no train batches. Check the job's data.")
        self.examples = self._batches_in_an_epoch * flags.batch_size
        self._optimizer = Compiled(self._model.optimizer, flags)
        self.lr = self._optimizer.lr

    @property
    def weights(self) -> list[Any]:
        return self._weights

    @property
    def trained(self) -> list[Any]:
        unfrozen = set(self._model.trainable_weights)
        return [weight for weight in self._weights if weight in unfrozen]

    def describe(self) -> dict[str, Any]:
        functions = {"model_fn": self.flags.model_fn, "input_fn": self.flags.input_fn}
        return {**functions, "optimizer": self._optimizer.name, "dataset": self._dataset}

    def optimizer(self, rate: Any) -> Any:
        return self._optimizer.at(rate)

    def begin(self, session: Any) -> list[str]:
        told = self._single.finetune(self.flags.finetune) if self.flags.finetune else []
        values = self._single.session.run({weight.op.name: weight for weight in self._single.weights})
        weights.assign(session, self._weights, values)
        return told

    def build_input(self, feed: Feed) -> tuple[Any, Any]:
        def read(position: int) -> Iterator[Rows]:
            first = int(position) // feed.batch_size + feed.worker
            unread = gaps.in_batches(feed.gaps, feed.batch_size)
            with faults.in_input():
                for rows in self._batches.endless(
                    first, feed.workers, self._batches_in_an_epoch, feed.worker, unread
                ):
                    # A short last batch must not leave a device without rows.
                    enough = (
                        np.arange(self._devices) % rows.size if rows.size < self._devices else slice(None)
                    )
                    yield tf.nest.map_structure(lambda array, rows=enough: array[rows], rows)

        assert self._first
        inputs = dict(zip(self._model.input_names, self._model.inputs))
        types = tf.nest.map_structure(lambda _: tf.float32, self._first)
        shapes = tf.nest.map_structure(lambda array: tf.TensorShape([None] * array.ndim), self._first)
        types.inputs.update({name: tensor.dtype for name, tensor in inputs.items()})
        shapes.inputs.update({name: tensor.shape for name, tensor in inputs.items()})
        batches = tf.data.Dataset.from_generator(read, types, shapes, args=[feed.start])
        iterator = tf.data.make_initializable_iterator(batches.prefetch(2))
        return iterator.initializer, iterator.get_next()

    def build_tower(self, feed: Feed, batch: Any, rows: slice) -> Tower:
        return replicas.tower(self._model, batch, self._devices)

    def validation(self, config: Any) -> Validation:
        assert self._first
        self._single = Single(self.flags.model_fn, self._dataset, config, self.flags.seed)
        self._single.test([self._first], lambda rows: None)  # Keras tells if targets and loss do not agree
        return _Validation(self._single, self._batches)


class _Validation(Validation):
    def __init__(self, model: Single, batches: Batches) -> None:
        self.session, self.weights = model.session, model.weights
        self._model, self._batches, self._count = model, batches, batches.count("val")
        if not self._count:
            raise CannotTrain(
                "The input_fn gives no val batches. Give some: the best model is chosen by val_loss."
            )

    def scores(self, alive: Callable[[], None]) -> Metrics:
        return self._model.test(self._batches.once("val", self._count), lambda rows: alive())[0]

    def keep(self, folder: Path, epoch: int, loss: float) -> None:
        path = folder / f"model.{epoch:04d}-{loss:.4f}.h5"
        self._model.save(path)
        log.info("epoch %d: saved %s", epoch, path.name)
