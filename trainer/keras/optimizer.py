"""The optimizer that a model was compiled with, at the job's learning rate."""

from __future__ import annotations

import argparse
import copy
from numbers import Real
from typing import Any, Callable

import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain


def _beside_its_weight(update: Callable[..., Any]) -> Callable[..., Any]:
    """Keras 1.14 would bring the optimizer's state to the worker, and send it back, in each step."""

    def placed(gradient: Any, weight: Any, *rows: Any) -> Any:
        with tf.device(weight.device):
            return update(gradient, weight, *rows)

    return placed


class Compiled:
    def __init__(self, compiled: Any, flags: argparse.Namespace) -> None:
        self._optimizer = getattr(compiled, "optimizer", compiled)  # Keras wraps one of tf.train's
        self.name = type(self._optimizer).__name__
        self._settings = self._optimizer.get_config() if hasattr(self._optimizer, "get_config") else {}
        own = self._settings.get("learning_rate")
        self.lr = flags.lr if flags.lr is not None else float(own) if isinstance(own, Real) else None
        of_the_rate = ("decay_epochs", "warmup_steps", "cosine_decay", "freeze_epochs")
        given = ["lr"] * (flags.lr is not None) + [name for name in of_the_rate if getattr(flags, name)]
        if given and (self.lr is None or not self._settings):
            raise CannotTrain(
                f"{' and '.join(given)} cannot be applied to this model's {self.name}. Remove that from "
                "args, or compile with one of tf.keras.optimizers and a plain learning rate."
            )

    def at(self, rate: Any) -> Compiled:
        new = copy.copy(self)
        if rate is not None:  # as a tensor, or a resume would restore the earlier rate
            new._optimizer = type(self._optimizer)(**{**self._settings, "learning_rate": rate})
        return new

    def apply_gradients(self, gradients: list[tuple[Any, Any]]) -> Any:
        """Keras clips while it computes gradients, which here is done for it."""
        if tf.__version__.startswith("1."):
            for name in ("_resource_apply_dense", "_resource_apply_sparse_duplicate_indices"):
                setattr(self._optimizer, name, _beside_its_weight(getattr(self._optimizer, name)))
        return self._optimizer.apply_gradients([(self._clipped(*each), each[1]) for each in gradients])

    def _clipped(self, gradient: Any, weight: Any) -> Any:
        norm, value = self._settings.get("clipnorm"), self._settings.get("clipvalue")
        with tf.device(weight.device):
            gradient = tf.clip_by_norm(gradient, norm) if norm else gradient
            return tf.clip_by_value(gradient, -value, value) if value else gradient

    def variables(self) -> list[Any]:
        return list(self._optimizer.variables())
