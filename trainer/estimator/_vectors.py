"""The TextCNN's pretrained word vectors, and each worker's copy of what is frozen."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain
from trainer._distributed import local_copies
from trainer._model import pretrained, weights
from trainer.estimator.textcnn import _EMBEDDING, _FROZEN


def load(session: Any, path: str, vocabulary: Path, conventions: Mapping[str, Any], seed: int) -> list[str]:
    """A token without a vector gets a random one of the same spread. Returns lines to tell."""
    arrays = pretrained.read(path)
    if "vectors" not in arrays:
        raise CannotTrain(f"pretrained: {path} has no word vectors. Name some.")
    variables = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    table, *averages = (
        each for each in variables if each.op.name in (_EMBEDDING, f"{_EMBEDDING}/ExponentialMovingAverage")
    )
    given, tokens = arrays["vectors"], vocabulary.read_bytes().rstrip(b"\n").split(b"\n")
    rows = np.random.RandomState(seed).normal(given.mean(axis=0), given.std(axis=0), table.shape.as_list())
    by_token = dict(zip(arrays["tokens"].tobytes().split(b"\n"), given))
    found = [row for row, token in enumerate(tokens) if token in by_token]
    rows[found] = [by_token[tokens[row]] for row in found]
    rows[0] = rows[len(tokens) :] = 0  # the padding, and the unknown tokens, which may never be trained
    weights.assign(session, [table], {_EMBEDDING: rows})
    session.run([average.initializer for average in averages])
    outcome = f"{len(found):,} of {len(tokens) - 1:,} tokens have a vector there, of {given.shape[1]} numbers"
    return pretrained.told(conventions, outcome)


class FrozenCopies(tf.train.SessionRunHook):  # type: ignore[misc]
    def build(self, cpu: str) -> None:
        self._fill = local_copies.read_from_copies(tf.get_collection(_FROZEN), cpu)

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self._fill)
