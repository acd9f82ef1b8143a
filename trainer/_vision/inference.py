"""A classifier that only answers: pixels in, probabilities out, in a graph and session of its own."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, Iterator

import tensorflow.compat.v1 as tf

from trainer._data import records
from trainer._evaluation import labelling
from trainer._evaluation.trained import Batch, Progress, Source, Trained
from trainer._vision import images
from trainer._vision.network import Network
from trainer._vision.recipe import Recipe


class Inference:
    def __init__(self, recipe: Recipe, config: Any) -> None:
        self.recipe = recipe
        with tf.Graph().as_default():
            self.pixels = tf.placeholder(tf.float32, [None, *recipe.shape], "images")
            with tf.name_scope("input"):
                prepared = recipe.normalised(recipe.centred(self.pixels))
            network = Network(recipe.net, len(recipe.classes))
            network._conventions = recipe.conventions
            logits, _ = network(prepared, False, lambda x, rate: x)
            self.probabilities = tf.nn.softmax(logits, name="probabilities")
            self.logarithms = tf.nn.log_softmax(logits)
            self.weights = network.weights
            self.session = tf.Session(config=config)


class TrainedClassifier(Trained):
    _input_range = (0, 255)

    def __init__(self, flags: argparse.Namespace, source: Source) -> None:
        super().__init__(flags, source)
        self._recipe = Recipe.of(source.about())
        self._classes = self._recipe.classes
        self._net = net = Inference(self._recipe, self.config)
        source.load(net.session, net.weights)
        self.session = net.session
        self.inputs, self.outputs = {"images": net.pixels}, {"probabilities": net.probabilities}

    def batches(self, split: str) -> Iterator[Batch]:
        examples = records.of_split(self.folder, split)
        for pixels, labels in images.once(examples, self._recipe, self.flags.batch_size):
            yield Batch({"images": pixels}, labels)

    def describe(self, folder: Path) -> dict[str, Any]:
        return {"preprocessing": self._recipe.preprocessing(), "labels": self._classes}

    def test(self) -> dict[str, Any]:
        return labelling.test(self, self._net.logarithms, self._classes)

    def predict(self) -> list[Any]:
        found, progress = [], Progress(len(records.of_split(self.folder, self.flags.split)))
        for inputs, labels in self.batches(self.flags.split):
            rows = self.run(inputs)["probabilities"]
            found += [labelling.likeliest(row, self._classes) for row in rows]
            progress.add(len(labels))
        return found
