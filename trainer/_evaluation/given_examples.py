"""The inputs of a model whose data is the user's own business: the file `--examples`, or random ones."""

from __future__ import annotations

import argparse
from typing import Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain, users_code
from trainer._evaluation import arrays
from trainer._evaluation.trained import Batch

_MADE_UP_EXAMPLES = 16


class GivenExamples:
    def __init__(self, flags: argparse.Namespace, inputs: dict[str, Any]) -> None:
        self.flags, self.inputs = flags, inputs

    def batches(self) -> Iterator[Batch]:
        inputs, truth = self._given() if self.flags.examples else (self._made_up(), None)
        rows, fixed = len(next(iter(inputs.values()))), self._fixed_batch_size()
        size = fixed or self.flags.batch_size
        if rows < (fixed or 1):
            raise CannotTrain(f"--examples has {rows} rows, and the model takes {size} at a time. Give more.")
        for start in range(0, rows - rows % (fixed or 1), size):
            part = slice(start, start + size)
            yield Batch(
                {name: value[part] for name, value in inputs.items()}, None if truth is None else truth[part]
            )

    def _fixed_batch_size(self) -> int | None:
        sizes = [each.shape.as_list()[0] for each in self.inputs.values() if each.shape.ndims]
        return next(filter(None, sizes), None)

    def _given(self) -> tuple[dict[str, Any], Any]:
        try:
            with users_code("it cannot be read"):
                loaded = np.load(self.flags.examples)
                named = dict(loaded) if hasattr(loaded, "keys") else {"": loaded}
                truth = named.pop("labels", None)
                inputs = arrays.fitted(named, self.inputs)
                rows = len(next(iter(inputs.values())))
                if truth is not None and len(truth) != rows:
                    raise CannotTrain(f"it has {rows} inputs and {len(truth)} labels. Give a label for each.")
                return inputs, truth
        except CannotTrain as problem:
            raise CannotTrain(f"--examples: {problem}") from None

    def _made_up(self) -> dict[str, Any]:
        chance, rows = np.random.RandomState(0), self._fixed_batch_size() or _MADE_UP_EXAMPLES
        made = {}
        for name, tensor in self.inputs.items():
            if tensor.dtype == tf.string or not tensor.shape[1:].is_fully_defined():
                raise CannotTrain(
                    f"{name} is {tensor.dtype.name} {tensor.shape}, so give real inputs with --examples. "
                    f"If it is a switch, give its value, as in {name}=1."
                )
            values = chance.rand(rows, *tensor.shape.as_list()[1:])
            made[name] = (values if tensor.dtype.is_floating else values.round()).astype(
                tensor.dtype.as_numpy_dtype
            )
        return made
