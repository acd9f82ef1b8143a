"""A backbone, with heads that give offsets and logits for each default box."""

from __future__ import annotations

import importlib
import pkgutil
from typing import Any

import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain
from trainer._vision.network import Network
from trainer._vision.recipe import Recipe
from trainer.detection import boxes, nets


class DetectorNetwork(Network):
    def __init__(self, recipe: Recipe) -> None:
        known = [each.name for each in pkgutil.iter_modules(nets.__path__)]
        if recipe.net not in known:
            raise CannotTrain(f"There is no detector {recipe.net!r}. Choose from: {', '.join(known)}.")
        super().__init__(recipe.net, len(recipe.classes), self._with_heads)
        self._conventions = recipe.conventions
        self._backbone = importlib.import_module(f"{nets.__name__}.{recipe.net}")
        self.recipe = recipe._replace(size=self._backbone.SIZE or recipe.size)  # of its input
        self.defaults = boxes.default_boxes(self._backbone.LEVELS, self.recipe.size)

    def _with_heads(self, images: Any, classes: int, training: bool) -> tuple[Any, Any]:
        maps = self._backbone.features(images, training)
        return self._head(maps, 4, "offsets"), self._head(maps, classes + 1, "logits")

    def _head(self, maps: list[Any], numbers: int, name: str) -> Any:
        parts, start = [], tf.truncated_normal_initializer(stddev=0.01)
        for index, (x, level) in enumerate(zip(maps, self._backbone.LEVELS)):
            shapes = len(level.shapes())
            x = tf.layers.conv2d(
                x, shapes * numbers, 3, 1, "same", kernel_initializer=start, name=f"{name}{index}"
            )
            parts.append(tf.reshape(x, [-1, x.shape[1] * x.shape[2] * shapes, numbers]))
        return tf.concat(parts, 1, name)

    def _check_logits(self, logits: Any) -> None:
        assert logits[0].shape[1] == len(self.defaults)
