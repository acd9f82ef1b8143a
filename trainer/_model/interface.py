"""What the training loop needs from a family of models."""

from __future__ import annotations

import argparse
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Callable, Dict, NamedTuple, Sequence

from trainer._distributed import parts
from trainer._distributed.cluster import Member
from trainer._model import optimizers, weights

Metrics = Dict[str, float]


class Feed(NamedTuple):
    """One worker's share of the training data."""

    start: Any  # a tensor: the position in the stream of examples to begin at
    worker: int
    workers: int
    batch_size: int
    seed: int
    gaps: Sequence[Sequence[int]] = ()  # see _data/gaps.py; filled in before the input starts


class Tower(NamedTuple):
    scores: dict[str, Any]  # scalar means over its rows; "loss" is minimised, and "_name" is not shown
    statistics: list[Any]  # operations that update what is not trained, as BatchNorm's means


class Validation(ABC):
    """A copy of the model for inference, in a graph of its own. Async workers cannot change it."""

    session: Any
    weights: list[Any]

    @abstractmethod
    def scores(self, alive: Callable[[], None]) -> Metrics:
        """Of the whole validation set. `alive` is called after each batch."""

    def keep(self, folder: Path, epoch: int, loss: float) -> None:  # noqa: B027
        """Called when the weights are the best so far, for a family with a file format of its own."""


class Training(NamedTuple):
    """What callbacks are told of the run."""

    session: Any
    first_step: int
    max_steps: int
    epochs: Callable[[int], float]  # that are done after a step
    read_weights: Callable[[], dict[str, Any]]


class Callbacks:
    """How the chief lets a model's own code take part in training. These do nothing."""

    variables: Sequence[Any] = ()  # their state, for checkpoints
    owe_an_epochs_end = False
    want_to_stop = False

    def begin(self, training: Training) -> None:
        pass

    def before_step(self, steps_done: int) -> None:
        pass

    def after_step(self, scores: Metrics) -> None:
        pass

    def before_save(self) -> None:
        pass

    def validated(self, scores: Metrics) -> None:
        pass

    def end(self) -> bool:
        """Once the other workers have left. Returns whether there is something new to save."""
        return False


class Model(ABC):
    """One instance builds one graph."""

    examples: int  # in an epoch
    validates_by_epoch = False  # and not by steps_to_val
    splits_its_batch = False  # over the devices, so that it is given one tower
    _rate: Any = None  # a variable that stands for `lr`, if callbacks may change that

    def __init__(self, flags: argparse.Namespace) -> None:
        self.flags = flags
        self.name: str = flags.net
        self.lr: float | None = flags.lr  # None if the optimizer keeps to a schedule of its own

    def optimizer(self, rate: Any) -> Any:
        return optimizers.BY_NAME[self.flags.optimizer](rate)

    def begin(self, session: Any) -> list[str]:
        """At step 0, once the variables are initialised. Returns what was fine-tuned from, as lines."""
        return weights.finetune(session, self.weights, self.flags.finetune) if self.flags.finetune else []

    @property
    @abstractmethod
    def weights(self) -> list[Any]:
        """Its variables, once a tower is built."""

    @property
    def trained(self) -> list[Any]:
        return [weight for weight in self.weights if weight.trainable]

    def _is_backbone(self, name: str) -> bool:
        """All but the last layer. While the first tower is being built, that one is still to come."""
        return not any(
            name.startswith(parts.name(last).rpartition("/")[0] + "/") for last in self.trained[-1:]
        )

    def _callbacks(self, member: Member) -> Callbacks:
        return Callbacks()

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """What a reader of its checkpoints needs to know."""

    @abstractmethod
    def build_input(self, feed: Feed) -> tuple[Any, Any]:
        """The operation that starts the input, and a batch."""

    @abstractmethod
    def build_tower(self, feed: Feed, batch: Any, rows: slice) -> Tower:
        """The model on some rows of the batch. All towers share their variables."""

    def build_samples(self, feed: Feed) -> Any:
        """A summary that shows examples from the feed's position, without moving the input on."""
        return ()

    @abstractmethod
    def validation(self, config: Any) -> Validation | None:
        """None without validation data."""
