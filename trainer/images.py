"""A data folder of labelled pictures, as tf.data pipelines."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from trainer import order, survey
from trainer.errors import CannotTrain
from trainer.records import RecordFile

_FORMAT = 1


class ImageFolder:
    def __init__(self, folder: Path) -> None:
        if not (folder / "train.tfrecords").is_file():
            raise CannotTrain(
                f"{folder / 'train.tfrecords'} is missing. "
                "Point the job's data (--dataset_dir, by hand) at a folder that `tfherd prepare` made."
            )
        described = folder / "dataset.json"
        try:
            if described.exists():
                about = json.loads(described.read_text(encoding="utf-8-sig"))
            else:
                about = survey.describe(folder)
            self.classes: list[str] = list(about["classes"])
            self.shape = [int(about["size"]), int(about["size"]), int(about.get("channels", 3))]
            self.mean_bgr = [float(value) for value in about.get("mean_bgr", [0, 0, 0])]
        except (ValueError, KeyError, TypeError) as error:
            raise CannotTrain(
                f"{folder / 'dataset.json'} must be JSON with classes and size: {error!r}"
            ) from None
        if about.get("format", _FORMAT) != _FORMAT:
            raise CannotTrain(f"{folder / 'dataset.json'} has format {about['format']}. Upgrade tfherd.")
        self._train = RecordFile(folder / "train.tfrecords")
        self._validation = folder / "val.tfrecords"
        self._has_validation = self._validation.is_file() and self._validation.stat().st_size > 0
        if self._has_validation:
            RecordFile(self._validation)  # if it is cut short, say so now and not at the first validation

    def training(self, seed: int, start: Any, batch_size: int, worker: int, workers: int) -> Any:
        """Endless (position, images, labels), from the position that the tensor `start` holds."""

        def read(first: int) -> Iterator[tuple[int, Any]]:
            for position, batch in order.batches(
                len(self._train), seed, int(first), batch_size, worker, workers
            ):
                # As objects: NumPy's string type would drop a record's trailing zero bytes.
                yield position, np.array([self._train[index] for index in batch], dtype=object)

        records = tf.data.Dataset.from_generator(
            read, (tf.int64, tf.string), ([], [batch_size]), args=[start]
        )
        return records.map(lambda position, batch: (position, *self._decode(batch))).prefetch(2)

    def validation(self, batch_size: int) -> Any:
        """(images, labels), every example once; None if the folder has none."""
        if not self._has_validation:
            return None
        return tf.data.TFRecordDataset(str(self._validation)).batch(batch_size).map(self._decode).prefetch(1)

    def _decode(self, records: Any) -> tuple[Any, Any]:
        layout = {"label": tf.FixedLenFeature([], tf.int64), "img_raw": tf.FixedLenFeature([], tf.string)}
        parsed = tf.io.parse_example(records, layout)
        pixels = tf.reshape(tf.io.decode_raw(parsed["img_raw"], tf.uint8), [tf.size(records), *self.shape])
        mean_rgb = self.mean_bgr[::-1][: self.shape[2]]
        return (tf.cast(pixels, tf.float32) - mean_rgb) / 255, parsed["label"]
