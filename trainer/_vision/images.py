"""A data folder of labelled pictures."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain
from trainer._data import dataset, stream
from trainer._data.records import RecordFile
from trainer._model.interface import Feed
from trainer._vision import survey
from trainer._vision.recipe import Recipe


def describe(folder: Path, content: str = "pictures") -> dict[str, Any]:
    """Its classes, size, channels and mean_bgr."""
    about = dataset.prepared(folder, content)
    if about is None:
        return survey.describe(folder)
    try:
        return {
            "classes": list(about["classes"]),
            "size": int(about["size"]),
            "channels": int(about.get("channels", 3)),
            "mean_bgr": [float(value) for value in about.get("mean_bgr", [0, 0, 0])],
        }
    except (ValueError, KeyError, TypeError) as error:
        raise CannotTrain(
            f"{folder / 'dataset.json'} must be JSON with classes and size: {error!r}"
        ) from None


def endless(records: RecordFile, recipe: Recipe, feed: Feed) -> Any:
    """A dataset of (position, pixels, labels), from the feed's position on."""

    def decode(position: Any, batch: Any) -> tuple[Any, Any, Any]:
        layout = {"label": tf.FixedLenFeature([], tf.int64), "img_raw": tf.FixedLenFeature([], tf.string)}
        parsed = tf.io.parse_example(batch, layout)
        pixels = tf.reshape(tf.io.decode_raw(parsed["img_raw"], tf.uint8), [feed.batch_size, *recipe.shape])
        return position, pixels, parsed["label"]

    return stream.of_records(records, feed).map(decode)


def once(records: RecordFile, recipe: Recipe, batch_size: int) -> Iterator[tuple[Any, Any]]:
    """Arrays of pixels and labels: every example in order, the last batch short."""

    def example(index: int) -> tuple[Any, int]:
        label, pixels = survey.example(records, index)
        if len(pixels) != np.prod(recipe.shape) or label >= len(recipe.classes):
            raise CannotTrain(
                f"Record {index} of {records.path} has label {label} and {len(pixels)} bytes, but the model "
                f"is for {len(recipe.classes)} classes and pictures of {'x'.join(map(str, recipe.shape))}. "
                "Prepare the data as for training."
            )
        return pixels.reshape(recipe.shape), label

    for batch in records.batches(batch_size):
        pixels, labels = zip(*map(example, batch))
        yield np.stack(pixels), np.array(labels)
