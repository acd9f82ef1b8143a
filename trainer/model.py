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
    batch_size: int
    seed: int


class Tower(NamedTuple):
    scores: dict[str, Any]  # scalar means over its rows; "loss" is minimised
    statistics: list[Any]  # operations that update what is not trained, as BatchNorm's means


class Validation(ABC):
    """A copy of the model for inference, in a graph of its own. Async workers cannot change it."""

    session: Any
    weights: list[Any]

    @abstractmethod
    def scores(self, alive: Callable[[], None]) -> Metrics:
        """Of the whole validation set. `alive` is called after each batch."""


class Model(ABC):
    """One instance builds one graph."""

    examples: int  # in an epoch

    @property
    @abstractmethod
    def weights(self) -> list[Any]:
        """Its variables, once a tower is built."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What a reader of its checkpoints needs to know."""

    @abstractmethod
    def build_input(self, feed: Feed) -> tuple[Any, Any]:
        """The operation that starts the input, and a batch."""

    @abstractmethod
    def build_tower(self, feed: Feed, batch: Any, rows: slice) -> Tower:
        """The model on some rows of the batch. All towers share their variables."""

    @abstractmethod
    def build_samples(self, feed: Feed) -> Any:
        """A summary that shows examples from the feed's position, without moving the input on."""

    @abstractmethod
    def validation(self, config: Any) -> Validation | None:
        """None without validation data."""
