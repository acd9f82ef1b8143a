"""Chance that depends on an example's place in the stream, not on which worker or tower reads it, or when."""

from __future__ import annotations

import itertools
from typing import Any, Callable

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._model.interface import Feed
from trainer._vision.jitter import Jitter
from trainer._vision.recipe import Recipe

_AUGMENTATION = -1  # dropout's layers count from 0


def _uniform(feed: Feed, position: Any, purpose: int, shape: Any) -> Any:
    """One tensor of `shape` for each example of this worker's batch."""
    key = tf.stack([tf.constant((purpose << 32) + feed.seed, tf.int64), position])
    every_workers = tf.concat([[feed.batch_size, feed.workers], shape], axis=0)
    return tf.random.stateless_uniform(every_workers, key)[:, feed.worker]


def _for_numpy(feed: Feed, position: int, row: int) -> Any:
    place = int(position) + row * feed.workers + feed.worker
    return np.random.RandomState([feed.seed, *divmod(place, 1 << 32)])


def dropout(feed: Feed, position: Any, rows: slice) -> Callable[[Any, float], Any]:
    layers = itertools.count()

    def drop(x: Any, rate: float) -> Any:
        with tf.name_scope("dropout"):
            kept = _uniform(feed, position, next(layers), tf.shape(x)[1:])[rows] >= rate
            return x * tf.reshape(tf.cast(kept, x.dtype), tf.shape(x)) / (1 - rate)

    return drop


def augmented(pixels: Any, feed: Feed, position: Any, recipe: Recipe, flip: bool) -> Any:
    chance = _uniform(feed, position, _AUGMENTATION, [3])
    if recipe.margin:
        corners = tf.cast(chance[:, :2] * (recipe.margin + 1), tf.int32)
        pixels = tf.map_fn(
            lambda one: recipe.cropped(one[0], one[1][0], one[1][1]), (pixels, corners), tf.uint8
        )
    return tf.where(chance[:, 2] < 0.5, tf.reverse(pixels, [2]), pixels) if flip else pixels


def _jittered(pixels: Any, feed: Feed, position: Any, recipe: Recipe, jitter: Jitter) -> Any:
    """If it moves the picture, it also takes the place of `crop_size`'s crop."""
    side = recipe.size - recipe.margin * jitter.moves

    def one(picture: Any, chance: Any) -> Any:
        view = jitter.view(picture, side, chance) if jitter.moves else picture
        return jitter.relit(view, chance) if jitter.color else view

    def batch(pictures: Any, position: int) -> Any:
        return np.stack([one(each, _for_numpy(feed, position, row)) for row, each in enumerate(pictures)])

    found = tf.py_func(batch, [pixels, position], tf.uint8)
    return tf.reshape(found, [feed.batch_size, side, side, recipe.channels])
