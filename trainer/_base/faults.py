"""TensorFlow's errors, as causes and cures."""

from __future__ import annotations

import re
from contextlib import contextmanager
from typing import Iterator

import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain, TrainerError, gist

_raised_in_input: list[TrainerError] = []


@contextmanager
def in_input() -> Iterator[None]:
    """TensorFlow turns what an input's thread raises into an error of its own, so keep the original."""
    try:
        yield
    except TrainerError as error:
        _raised_in_input.append(error)
        raise


@contextmanager
def explained(dataset_dir: str) -> Iterator[None]:
    try:
        yield
    except tf.errors.OpError as error:
        if _raised_in_input:
            raise _raised_in_input[0] from None
        if isinstance(error, (tf.errors.InvalidArgumentError, tf.errors.DataLossError)):
            raise CannotTrain(
                f"{gist(error)}. Check that the data in {dataset_dir} match the model and any dataset.json."
            ) from None
        if isinstance(error, tf.errors.ResourceExhaustedError):
            raise TrainerError(
                f"Out of memory or disk ({gist(error)}). Lower batch_size, or free some memory or disk space."
            ) from None
        if re.search(r"cuDNN|Blas \w+ launch|CUDA|ptxas|libdevice", gist(error)):
            raise TrainerError(
                f"TensorFlow cannot use its GPU: {gist(error)}. Check it with tfherd doctor --train."
            ) from None
        if isinstance(error, (tf.errors.UnavailableError, tf.errors.AbortedError)):
            raise TrainerError(f"Lost contact with a ps ({gist(error)}). See its log.") from None
        raise
