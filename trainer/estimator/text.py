"""The records of `tfherd prepare text`, and the one way from a raw string to token ids."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._data import records, stream
from trainer._data.records import RecordFile
from trainer._model.interface import Feed

VOCABULARY = "vocabulary.txt"  # its first line is the padding
TOKEN_IDS = "token_ids"  # a collection: exports that cannot take text begin there


def input_fn(mode: str, params: dict[str, Any]) -> Any:
    file = records.of_split(Path(params["dataset_dir"]), params["split"])
    if mode == tf.estimator.ModeKeys.TRAIN:
        step = tf.train.get_or_create_global_step()  # an async step is one worker's batch
        share = params.get("_share")  # None outside training, and for an input_fn that calls this one
        feed = Feed(
            step * params["batch_size"],
            params["worker"],
            params["workers"],
            params["batch_size"],
            params["seed"],
            share.gaps if share else (),
        )
        batches = stream.of_records(file, feed, (lambda _: share.start) if share else int).map(
            lambda position, batch: batch
        )
    else:
        batches = tf.data.Dataset.from_generator(lambda: _once(file, params["batch_size"]), tf.string, [None])
    return batches.map(_decoded).prefetch(2)


def token_ids(texts: Any, vocabulary: Path, pattern: str, length: int, oov_buckets: int) -> Any:
    """A row of `length` for each text, padded with 0."""
    with tf.name_scope("tokens"):
        lowered = tf.strings.lower(tf.reshape(texts, [-1]), "utf-8")
        tokens = tf.string_split(tf.strings.regex_replace(lowered, f"({pattern})|(?s:.)", r"\1 "), " ")
        tokens = tf.sparse.slice(tokens, [0, 0], [tokens.dense_shape[0], length])
        table = tf.lookup.StaticVocabularyTable(
            tf.lookup.TextFileInitializer(
                str(vocabulary),
                tf.string,
                tf.lookup.TextFileIndex.WHOLE_LINE,
                tf.int64,
                tf.lookup.TextFileIndex.LINE_NUMBER,
            ),
            oov_buckets,
        )
        padded = tf.scatter_nd(tokens.indices, table.lookup(tokens.values), [tokens.dense_shape[0], length])
    ids = tf.reshape(tf.cast(padded, tf.int32), [-1, length], "ids")
    tf.add_to_collection(TOKEN_IDS, ids)
    return ids


def _labels(folder: str) -> Iterator[int]:
    """Of the training set."""
    file = records.of_split(Path(folder), "train")
    for index in range(len(file)):
        yield from tf.train.Example.FromString(file[index]).features.feature["label"].int64_list.value


def _once(file: RecordFile, batch_size: int) -> Iterator[Any]:
    return (np.array([file[index] for index in batch], object) for batch in file.batches(batch_size))


def _decoded(batch: Any) -> tuple[dict[str, Any], Any]:
    layout = {"text": tf.FixedLenFeature([], tf.string), "label": tf.FixedLenFeature([], tf.int64)}
    parsed = tf.io.parse_example(batch, layout)
    return {"text": parsed["text"]}, parsed["label"]
