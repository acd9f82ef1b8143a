"""The multibox loss."""

from __future__ import annotations

from typing import Any, Sequence

import tensorflow.compat.v1 as tf

_NEGATIVES_PER_MATCH = 3


def multibox(
    offsets: Any, logits: Any, wanted_offsets: Any, wanted_labels: Any, _class_weights: Sequence[float] = ()
) -> dict[str, Any]:
    """Each picture's is divided by its own matches, so that workers and towers equal one large batch."""
    matched = tf.cast(wanted_labels > 0, tf.float32)
    matches = tf.maximum(tf.reduce_sum(matched, axis=1), 1)
    errors = tf.abs(offsets - wanted_offsets)
    smooth = tf.reduce_sum(tf.where(errors < 1, errors * errors / 2, errors - 0.5), axis=2)
    entropy = tf.nn.sparse_softmax_cross_entropy_with_logits(labels=wanted_labels, logits=logits)
    # Hard-negative mining: of the background boxes, only the most mistaken count.
    worst_first = tf.sort(entropy * (1 - matched), direction="DESCENDING")
    counted = tf.sequence_mask(_NEGATIVES_PER_MATCH * matches, tf.shape(entropy)[1], tf.float32)
    weights = tf.gather([0.0, *_class_weights], wanted_labels) if _class_weights else matched
    box_loss = tf.reduce_mean(tf.reduce_sum(smooth * weights, axis=1) / matches)
    class_loss = tf.reduce_mean(tf.reduce_sum(entropy * weights + worst_first * counted, axis=1) / matches)
    return {"loss": box_loss + class_loss, "box_loss": box_loss, "class_loss": class_loss}
