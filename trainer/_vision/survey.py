"""What dataset.json would say of TFRecords that came without one."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError

from trainer._base.errors import CannotTrain
from trainer._data.records import RecordFile, if_any

log = logging.getLogger(__name__)

_LAYOUT = "Each record needs a label (int64, from 0) and img_raw (the RGB or grey bytes of a square picture)."


def describe(folder: Path) -> dict[str, Any]:
    log.info("there is no dataset.json, so reading the records for their size, classes and mean")
    train = RecordFile(folder / "train.tfrecords")
    length = len(example(train, 0)[1])
    channels = 3 if 3 * round((length / 3) ** 0.5) ** 2 == length else 1
    size = round((length / channels) ** 0.5)
    others = filter(None, (if_any(folder / f"{split}.tfrecords") for split in ("val", "test")))
    highest, sums = 0, np.zeros(channels, np.int64)
    for records in (train, *others):
        for index in range(len(records)):
            label, pixels = example(records, index)
            if len(pixels) != size * size * channels:
                raise CannotTrain(
                    f"Record {index} of {records.path.name} is not square, or differs in size from the "
                    f"first. {_LAYOUT}"
                )
            highest = max(highest, label)
            if records is train:
                sums += [pixels[at::channels].sum(dtype=np.int64) for at in range(channels)]
    mean_bgr = np.resize(sums[::-1] / (len(train) * size * size), 3).tolist()
    classes = [str(label) for label in range(highest + 1)]
    return {"classes": classes, "size": size, "channels": channels, "mean_bgr": mean_bgr}


def example(records: RecordFile, index: int) -> tuple[int, Any]:
    try:
        features = tf.train.Example.FromString(records[index]).features.feature
        (label,), (pixels,) = features["label"].int64_list.value, features["img_raw"].bytes_list.value
    except (DecodeError, ValueError):
        label, pixels = -1, b""
    if not (0 <= label < 100_000 and pixels):
        raise CannotTrain(f"Record {index} of {records.path.name} is not in the expected layout. {_LAYOUT}")
    return label, np.frombuffer(pixels, np.uint8)
