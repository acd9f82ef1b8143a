"""A data folder of labelled pictures."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from trainer import order, survey
from trainer.errors import CannotTrain
from trainer.model import Feed
from trainer.recipe import Recipe
from trainer.records import RecordFile

_FORMAT = 1


def describe(folder: Path) -> dict[str, Any]:
    """Its classes, size, channels and mean_bgr."""
    if not (folder / "train.tfrecords").is_file():
        raise CannotTrain(
            f"{folder / 'train.tfrecords'} is missing. "
            "Point the job's data (--dataset_dir, by hand) at a folder that `tfherd prepare` made."
        )
    described = folder / "dataset.json"
    if not described.exists():
        return survey.describe(folder)
    try:
        about = json.loads(described.read_text(encoding="utf-8-sig"))
        found = {
            "classes": list(about["classes"]),
            "size": int(about["size"]),
            "channels": int(about.get("channels", 3)),
            "mean_bgr": [float(value) for value in about.get("mean_bgr", [0, 0, 0])],
        }
    except (ValueError, KeyError, TypeError) as error:
        raise CannotTrain(f"{described} must be JSON with classes and size: {error!r}") from None
    if about.get("format", _FORMAT) != _FORMAT:
        raise CannotTrain(f"{described} has format {about['format']}. Upgrade tfherd.")
    return found


def endless(records: RecordFile, recipe: Recipe, feed: Feed) -> Any:
    """A dataset of (position, pixels, labels), from the feed's position on."""

    def read(first: int) -> Iterator[tuple[int, Any]]:
        for position, batch in order.batches(
            len(records), feed.seed, int(first), feed.batch_size, feed.worker, feed.workers
        ):
            # As objects: NumPy's string type would drop a record's trailing zero bytes.
            yield position, np.array([records[index] for index in batch], dtype=object)

    def decode(position: Any, batch: Any) -> tuple[Any, Any, Any]:
        layout = {"label": tf.FixedLenFeature([], tf.int64), "img_raw": tf.FixedLenFeature([], tf.string)}
        parsed = tf.io.parse_example(batch, layout)
        pixels = tf.reshape(tf.io.decode_raw(parsed["img_raw"], tf.uint8), [feed.batch_size, *recipe.shape])
        return position, pixels, parsed["label"]

    types, shapes = (tf.int64, tf.string), ([], [feed.batch_size])  # type: ignore[var-annotated]
    return tf.data.Dataset.from_generator(read, types, shapes, args=[feed.start]).map(decode)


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

    for start in range(0, len(records), batch_size):
        pixels, labels = zip(*map(example, range(start, min(start + batch_size, len(records)))))
        yield np.stack(pixels), np.array(labels)
