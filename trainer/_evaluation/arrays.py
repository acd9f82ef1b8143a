"""Arrays from the user's code or files, matched with a model's tensors."""

from __future__ import annotations

from typing import Any

import numpy as np

from trainer._base.errors import CannotTrain
from trainer._evaluation.trained import Arrays


def by_name(values: Any, names: list[str]) -> Arrays:
    """From a mapping, a list in the order of `names`, or for one name just its array."""
    if hasattr(values, "keys"):
        given = list(values.keys())
        if len(names) == len(given) == 1:
            return {names[0]: np.asarray(values[given[0]])}
        if not set(names) <= set(given):
            raise CannotTrain(f"it has arrays named {', '.join(given)}. The model needs {', '.join(names)}.")
        return {name: np.asarray(values[name]) for name in names}
    is_list = isinstance(values, (list, tuple)) and len(values) == len(names)
    if len(names) == 1 and not (is_list and isinstance(values[0], np.ndarray)):
        return {names[0]: np.asarray(values)}
    if not is_list:
        raise CannotTrain(f"it must give a list or dict with an array for each of {', '.join(names)}.")
    return dict(zip(names, map(np.asarray, values)))


def fitted(values: Any, tensors: dict[str, Any]) -> Arrays:
    """A batch for the tensors, from a batch or one example."""
    batch = {}
    for name, value in by_name(values, list(tensors)).items():
        shape = tensors[name].shape
        batch[name] = value[None] if shape.ndims == value.ndim + 1 else value
        if not batch[name].ndim or not shape[1:].is_compatible_with(batch[name].shape[1:]):
            raise CannotTrain(f"it gives {name} the shape {value.shape}, and the model needs {shape}.")
        batch[name] = batch[name].astype(tensors[name].dtype.as_numpy_dtype, copy=False)
    if len({len(value) for value in batch.values()}) > 1:
        raise CannotTrain("its arrays differ in their number of rows.")
    return batch
