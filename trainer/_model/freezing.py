"""The flag `freeze`: which weights are not trained."""

from __future__ import annotations

from contextlib import contextmanager
from fnmatch import fnmatchcase
from typing import Any, Callable, Iterator
from unittest import mock

import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain
from trainer._distributed import parts

_BACKBONE = "backbone"
_building: list[Frozen] = []


class Frozen:
    """A pattern is a shell's, and stands for whole parts of a name: stage1 matches net/stage1/conv/kernel."""

    def __init__(self, flag: str, is_backbone: Callable[[str], bool]) -> None:
        self._patterns = list(filter(None, (word.strip().strip("/") for word in flag.split(","))))
        self._is_backbone = is_backbone

    def __contains__(self, weight: Any) -> bool:
        return self.has_name(parts.name(weight))

    def has_name(self, name: str) -> bool:
        return any(self._matches(pattern, name) for pattern in self._patterns)

    def check(self, trainable: list[Any]) -> None:
        names = list(dict.fromkeys(map(parts.name, trainable)))
        for pattern in self._patterns:
            if not any(self._matches(pattern, name) for name in names):
                examples = ", ".join(dict.fromkeys([names[0], names[len(names) // 2], names[-1]]))
                raise CannotTrain(
                    f"freeze: {pattern} matches no trainable weight. They have names such as {examples}. "
                    "Write a part of a name, with * for any letters."
                )
        if self._patterns and all(map(self.has_name, names)):
            raise CannotTrain(
                "freeze: no weight is left to train. "
                f"Change freeze so that it leaves out at least {names[-1]}."
            )

    @contextmanager
    def with_batch_norm(self) -> Iterator[None]:
        """Frozen BatchNorm layers that are called in this block use their statistics, and keep them."""
        if not self._patterns:
            yield
            return
        layer = next(
            each for each in tf.layers.BatchNormalization.__mro__ if "_get_training_value" in vars(each)
        )
        usual = layer._get_training_value

        def is_training(norm: Any, training: Any = None) -> Any:
            return False if norm.moving_mean in self else usual(norm, training)

        is_training.autograph_info__ = None  # type: ignore[attr-defined]  # so that AutoGraph leaves it alone
        _building.append(self)
        try:
            with mock.patch.object(layer, "_get_training_value", is_training):
                yield
        finally:
            _building.pop()

    def _matches(self, pattern: str, name: str) -> bool:
        if pattern.lower() == _BACKBONE:
            return self._is_backbone(name)
        return fnmatchcase(f"/{name}/", f"*/{pattern}/*")


def is_frozen(name: str) -> bool:
    """In the tower that is being built."""
    return any(each.has_name(name) for each in _building)
