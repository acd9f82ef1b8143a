"""The records of `tfherd prepare voc`."""

from __future__ import annotations

from typing import Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError

from trainer._base.errors import CannotTrain
from trainer._data.records import RecordFile
from trainer._vision.recipe import Recipe
from trainer.detection.augmentation import seen_through
from trainer.detection.boxes import Objects


def parsed(record: bytes, recipe: Recipe) -> tuple[Any, Objects]:
    try:
        features = tf.train.Example.FromString(record).features.feature
        pixels = np.frombuffer(features["img_raw"].bytes_list.value[0], np.uint8).reshape(recipe.shape)
        labels, difficult = (
            np.array(features[key].int64_list.value, np.int64) for key in ("labels", "difficult")
        )
        boxes = np.array(features["boxes"].float_list.value, np.float32).reshape(len(labels), 4)
    except (DecodeError, IndexError, ValueError):
        raise CannotTrain(
            f"A record is not a picture of {recipe.size}x{recipe.size} with boxes. "
            "Prepare the data as for training."
        ) from None
    return pixels, Objects(boxes, labels, difficult > 0)


def once(
    records: RecordFile, recipe: Recipe, size: int, batch_size: int
) -> Iterator[tuple[Any, list[Objects]]]:
    """Every example in order, with pictures of the side `size`."""
    for numbers in records.batches(batch_size):
        batch = [parsed(records[index], recipe) for index in numbers]
        yield np.stack([seen_through(pixels, size) for pixels, _ in batch]), [objects for _, objects in batch]
