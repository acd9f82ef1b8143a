"""The flags `label_smoothing` and `class_weights`."""

from __future__ import annotations

from typing import Any, Callable, Iterable, Sequence

import numpy as np
import tensorflow.compat.v1 as tf

from _tfherd_shared import flag_rules
from trainer._base.errors import CannotTrain


def class_weights(flag: str, classes: Sequence[str], labels: Callable[[], Iterable[int]]) -> list[float]:
    """Empty if all count alike. `labels` gives those of the training set."""
    if flag.lower() == "balanced":
        counts = np.bincount(np.fromiter(labels(), np.int64), minlength=len(classes))
        return list(map(float, counts.sum() / np.count_nonzero(counts) / np.maximum(counts, 1)))
    try:
        return flag_rules.class_weights(flag, classes) if flag else []
    except ValueError as problem:
        raise CannotTrain(f"class_weights: {problem}") from None


def cross_entropy(logits: Any, labels: Any, smoothing: float, weights: Sequence[float]) -> Any:
    """Of each example. Weights are not rescaled within a batch, so workers add up to one large batch."""
    losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * tf.reduce_mean(tf.nn.log_softmax(logits), axis=-1)
    return losses * tf.gather(list(weights), labels) if weights else losses
