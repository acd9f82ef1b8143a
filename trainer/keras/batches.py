"""What the user's `input_fn(folder, split, batch_size)` yields."""

from __future__ import annotations

import argparse
import itertools
import random
import threading
import time
from typing import Any, Iterable, Iterator, NamedTuple

import numpy as np

from trainer._base import own_code
from trainer._base.errors import CannotTrain, users_code
from trainer._data.gaps import Gaps, place_to_read
from trainer._evaluation import arrays
from trainer._evaluation.trained import Arrays

_SECONDS_TO_COUNT = 60
_seeding = threading.Lock()  # the chief validates while its input's thread reads on


class Rows(NamedTuple):
    """A batch, by the names of the model's inputs and outputs."""

    inputs: Arrays
    targets: Arrays
    weights: Arrays

    @property
    def size(self) -> int:
        return len(next(iter(self.inputs.values())))


class Batches:
    def __init__(self, name: str, flags: argparse.Namespace, model: Any) -> None:
        self._name, self._flags = name, flags
        self._function = own_code.function(name, "input_fn")
        self._inputs = dict(zip(model.input_names, model.inputs))
        self._targets = [name for name, loss in zip(model.output_names, model.loss_functions) if loss]

    def count(self, split: str) -> int:
        """Of the batches to use, by a flag or else in one pass."""
        flag = "epoch_batches" if split == "train" else "val_batches"
        if getattr(self._flags, flag):
            return int(getattr(self._flags, flag))
        count, deadline = 0, time.monotonic() + _SECONDS_TO_COUNT
        with self._failure(split):
            given = self._call(split)
            if _is_sequence(given):
                return len(given)
            for count, _ in enumerate(given, 1):
                if time.monotonic() > deadline:
                    raise CannotTrain(
                        f"The input_fn {self._name} still yields after {count:,} {split} batches. "
                        f"If it is endless or slow, set {flag}; or return a keras.utils.Sequence."
                    )
        return count

    def once(self, split: str, count: int | None) -> Iterator[Rows]:
        return self._pass(split, 0, itertools.count() if count is None else range(count))

    def endless(
        self, first: int, workers: int, in_an_epoch: int, worker: int | None = None, gaps: Gaps = ()
    ) -> Iterator[Rows]:
        """Of all passes in a row, batch `first` and every one that is a multiple of `workers` later."""
        if self._flags.epoch_batches:  # a pass may never end, so there is no going back to a place in it
            own = first % workers if worker is None else worker
            seeds = itertools.count(first - own)
            passes = (self._pass("train", seed, itertools.count(own, workers)) for seed in seeds)
        else:
            filling = range(first, max(map(max, gaps), default=0), workers)
            unread = (place_to_read(gaps, place) for place in filling)
            for epoch, places in itertools.groupby(unread, lambda place: place // in_an_epoch):
                yield from self._pass("train", epoch, [place % in_an_epoch for place in places])
            first += len(filling) * workers
            epochs = itertools.count(first // in_an_epoch)
            starts = ((epoch, first - epoch * in_an_epoch) for epoch in epochs)
            passes = (
                self._pass("train", epoch, itertools.count(max(start, start % workers), workers))
                for epoch, start in starts
            )
        idle = 0
        for batches in passes:
            idle += 1
            for batch in batches:
                idle = 0
                yield batch
            if idle > workers:
                raise CannotTrain(
                    f"The input_fn {self._name} gives no more train batches. Let each call begin anew."
                )

    def _pass(self, split: str, number: int, wanted: Iterable[int]) -> Iterator[Rows]:
        """`wanted` are the numbers of batches, rising."""
        with self._failure(split):
            with _seeding:  # so that a shuffle before its first batch is the same on every worker
                np.random.seed([self._flags.seed, number])
                random.seed(f"{self._flags.seed} {number}")
                given = self._call(split)
                if _is_sequence(given):
                    if split == "train" and number and hasattr(given, "on_epoch_end"):
                        given.on_epoch_end()  # where many shuffle
                    order = np.random.permutation(len(given)) if split == "train" else range(len(given))
                    within = itertools.takewhile(lambda number: number < len(order), wanted)
                    chosen: Iterator[Any] = (given[int(order[number])] for number in within)
                else:
                    chosen = _picked(iter(given), wanted)
                first = list(itertools.islice(chosen, 1))
            yield from map(self._rows, itertools.chain(first, chosen))

    def _call(self, split: str) -> Any:
        given = self._function(self._flags.dataset_dir, split, self._flags.batch_size)
        if hasattr(given, "prefetch"):
            raise CannotTrain(
                f"The input_fn {self._name} returns a tf.data.Dataset. "
                "Yield NumPy batches, or use kind: estimator."
            )
        return given

    def _failure(self, split: str) -> Any:
        return users_code(f"The input_fn {self._name} failed on the split {split}")

    def _rows(self, batch: Any) -> Rows:
        is_pair = isinstance(batch, tuple) or (isinstance(batch, list) and bool(self._targets))
        x, y, weights = (*batch, None, None)[:3] if is_pair else (batch, None, None)
        try:
            if self._targets and y is None:
                raise CannotTrain("it has no targets. Yield (inputs, targets).")
            weighted = [name for name in self._targets if not isinstance(weights, dict) or name in weights]
            targets = arrays.by_name(y, self._targets) if self._targets else {}
            return Rows(
                arrays.fitted(x, self._inputs),
                {name: value[:, None] if value.ndim == 1 else value for name, value in targets.items()},
                {} if weights is None else arrays.by_name(weights, weighted or self._targets),
            )
        except CannotTrain as problem:
            raise CannotTrain(f"A batch of the input_fn {self._name} will not do: {problem}") from None


def _picked(given: Iterator[Any], wanted: Iterable[int]) -> Iterator[Any]:
    taken = 0
    for number in wanted:
        found = list(itertools.islice(given, number - taken, number - taken + 1))
        if not found:
            return
        taken = number + 1
        yield found[0]


def _is_sequence(given: Any) -> bool:
    return hasattr(given, "__len__") and hasattr(given, "__getitem__")
