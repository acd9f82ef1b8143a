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

from _tfherd_shared.flag_rules import Criterion
from trainer._base import faults
from trainer._base.errors import CannotTrain
from trainer._checkpoint import saving
from trainer._data import dataset, gaps
from trainer._distributed.cluster import Member
from trainer._model import losses, weights
from trainer._model.interface import Callbacks, Feed, Metrics, Model, Tower, Validation
from trainer.keras import replicas, single
from trainer.keras._callbacks import KerasCallbacks, counting_metrics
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
        self._backbone = _names_in_the_backbone(self._model)
        self._batches = Batches(flags.input_fn, flags, self._model)
        self._batches_in_an_epoch = self._batches.count("train")
        self._first = next(self._batches.once("train", 1), None)
        if not self._first:
            raise CannotTrain(f"The input_fn {flags.input_fn} gives no train batches. Check the job's data.")
        self.examples = self._batches_in_an_epoch * flags.batch_size
        self._optimizer = Compiled(self._model.optimizer, flags)
        self.lr = self._optimizer.lr
        if flags.callbacks_fn and self.lr is not None:
            self._rate = tf.Variable(
                float(self.lr), trainable=False, collections=[], name="rate", use_resource=False
            )
        self._has_own_copy = member._has_own_copy
        self._class_weights = self._weigh_classes() if flags.class_weights else []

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
        start = iterator.initializer
        if self.flags.callbacks_fn and self._has_own_copy:  # on a ps, the chief sees to these
            counts = [each for metric in counting_metrics(self._model).values() for each in metric.variables]
            start = tf.group(start, tf.variables_initializer(counts))
        return start, iterator.get_next()

    def build_tower(self, feed: Feed, batch: Any, rows: slice) -> Tower:
        return replicas.tower(
            self._model, batch, self._devices, self._class_weights, bool(self.flags.callbacks_fn)
        )

    def validation(self, config: Any) -> Validation:
        assert self._first
        self._single = Single(self.flags.model_fn, self._dataset, config, self.flags.seed)
        # Keras tells if targets and loss do not agree.
        scores, _ = self._single.test([self._first], lambda rows: None)
        saving._check_score(Criterion.parse(self.flags.best_by), scores)
        return _Validation(self._single, self._batches)

    def _is_backbone(self, name: str) -> bool:
        return name in self._backbone

    def _callbacks(self, member: Member) -> Callbacks:
        if not self.flags.callbacks_fn:
            return Callbacks()
        return KerasCallbacks(self, self._model, lambda: self._single, self._dataset, member)

    def _weigh_classes(self) -> list[float]:
        shapes = [output.shape for output in self._model.outputs]
        if len(shapes) > 1 or shapes[0].ndims != 2:
            raise CannotTrain(
                "class_weights is for a model with one output, of shape (batch, classes). "
                "Remove it, and let the input_fn yield sample weights."
            )
        count, named = max(2, int(shapes[0][1])), self._dataset.get("classes", [])

        def labels() -> Iterator[int]:
            for rows in self._batches.once("train", self._batches_in_an_epoch):
                for target in rows.targets.values():
                    yield from target.argmax(axis=1) if target.shape[1] > 1 else target[:, 0]

        classes = named if len(named) == count else list(map(str, range(count)))
        return losses.class_weights(self.flags.class_weights, classes, labels)


def _names_in_the_backbone(model: Any) -> set[str]:
    """The models within the model, as an application is used; without any, all but the last layer."""
    layers = [layer for layer in model.layers if layer.weights][:-1]
    nested = [layer for layer in layers if isinstance(layer, tf.keras.Model)]
    return {weight.op.name for layer in nested or layers for weight in layer.weights}


class _Validation(Validation):
    def __init__(self, model: Single, batches: Batches) -> None:
        self.session, self.weights = model.session, model.weights
        self._model, self._batches, self._count = model, batches, batches.count("val")
        if not self._count:
            raise CannotTrain(
                "The input_fn gives no val batches. Make it yield some: the best model is chosen by val_loss."
            )

    def scores(self, alive: Callable[[], None]) -> Metrics:
        return self._model.test(self._batches.once("val", self._count), lambda rows: alive())[0]

    def keep(self, folder: Path, epoch: int, loss: float) -> None:
        path = folder / f"model.{epoch:04d}-{loss:.4f}.h5"
        self._model.save(path)
        log.info("epoch %d: saved %s", epoch, path.name)
