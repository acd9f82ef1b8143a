"""What dataset.json would say of TFRecords that came without one."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf
from google.protobuf.message import DecodeError

from trainer.errors import CannotTrain
from trainer.records import RecordFile

log = logging.getLogger(__name__)

_LAYOUT = "Each needs a label (int64, from 0) and img_raw (the RGB or grey bytes of a square picture)."


def describe(folder: Path) -> dict[str, Any]:
    log.info("there is no dataset.json, so reading the records for their size, classes and mean")
    train = RecordFile(folder / "train.tfrecords")
    length = len(_example(train, 0, "train")[1])
    channels = 3 if 3 * round((length / 3) ** 0.5) ** 2 == length else 1
    size = round((length / channels) ** 0.5)
    files, validation = {"train": train}, folder / "val.tfrecords"
    if validation.is_file() and validation.stat().st_size:
        files["val"] = RecordFile(validation)
    highest, sums = 0, np.zeros(channels, np.int64)
    for split, records in files.items():
        for index in range(len(records)):
            label, pixels = _example(records, index, split)
            if len(pixels) != size * size * channels:
                raise CannotTrain(
                    f"Record {index} of {split}.tfrecords is not square, or differs in size from the first. "
                    f"{_LAYOUT}"
                )
            highest = max(highest, label)
            if split == "train":
                sums += [pixels[at::channels].sum(dtype=np.int64) for at in range(channels)]
    mean_bgr = np.resize(sums[::-1] / (len(train) * size * size), 3).tolist()
    classes = [str(label) for label in range(highest + 1)]
    return {"classes": classes, "size": size, "channels": channels, "mean_bgr": mean_bgr}


def _example(records: RecordFile, index: int, split: str) -> tuple[int, Any]:
    try:
        features = tf.train.Example.FromString(records[index]).features.feature
        (label,), (pixels,) = features["label"].int64_list.value, features["img_raw"].bytes_list.value
    except (DecodeError, ValueError):
        label, pixels = -1, b""
    if not (0 <= label < 100_000 and pixels):
        raise CannotTrain(f"Record {index} of {split}.tfrecords is not in the layout. {_LAYOUT}")
    return label, np.frombuffer(pixels, np.uint8)
