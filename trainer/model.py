"""What the training loop needs from a family of models."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, Callable, Dict, NamedTuple

Metrics = Dict[str, float]


class Feed(NamedTuple):
    """One worker's share of the training data."""

    start: Any  # a tensor: the position in the stream of examples to begin at
    worker: int
    workers: int
    cpu: str


class Model(ABC):
    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What a reader of its checkpoints needs to know."""

    @abstractmethod
    def build_training(self, feed: Feed) -> tuple[Any, dict[str, Any]]:
        """Return the op that starts the input, and scalar tensors by name; "loss" is minimised."""

    @abstractmethod
    def build_validation(self, cpu: str) -> Callable[[Any, Callable[[], None]], Metrics] | None:
        """Return a function of a session and a sign of life to give each batch; None without data."""
