"""A classifier that only answers: pixels in, probabilities out, in a graph and session of its own."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from trainer import images
from trainer.network import Network
from trainer.recipe import Recipe
from trainer.records import RecordFile


class Inference:
    def __init__(self, recipe: Recipe, config: Any) -> None:
        self._recipe = recipe
        with tf.Graph().as_default():
            self._pixels = tf.placeholder(tf.float32, [None, *recipe.shape], "images")
            with tf.name_scope("input"):
                prepared = recipe.normalised(recipe.centred(self._pixels))
            network = Network(recipe.net, len(recipe.classes))
            logits, _ = network(prepared, False, lambda x, rate: x)
            tf.nn.softmax(logits, name="probabilities")  # for whoever imports the graph
            self._logarithms = tf.nn.log_softmax(logits)
            self.weights = network.weights
            self.session = tf.Session(config=config)

    def answers(self, records: RecordFile, batch_size: int) -> Iterator[tuple[Any, Any]]:
        """For each batch, the logarithms of the probabilities, and the records' labels."""
        for pixels, labels in images.once(records, self._recipe, batch_size):
            yield self.session.run(self._logarithms, {self._pixels: pixels}), labels


def summed_loss(logarithms: Any, labels: Any) -> float:
    return -float(logarithms[np.arange(len(labels)), labels].sum(dtype=np.float64))
