"""Data for the example models, from a folder of `tfherd prepare images` or `idx`, or sample:mnist."""

from __future__ import annotations

import json
from functools import lru_cache
from pathlib import Path
from typing import Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf
from PIL import Image


def batches(folder: str, split: str, batch_size: int) -> Iterator[tuple[Any, Any]]:
    """One pass over train, val or test. NumPy is seeded alike on all workers, and anew for each pass."""
    pixels, labels = _load(Path(folder), split)
    order = np.random.permutation(len(labels)) if split == "train" else np.arange(len(labels))
    for start in range(0, len(order), batch_size):
        chosen = order[start : start + batch_size]
        yield pixels[chosen] / np.float32(255), labels[chosen]


def twice(folder: str, split: str, batch_size: int) -> Iterator[tuple[Any, Any]]:
    """An autoencoder's target is its input."""
    for pixels, _ in batches(folder, split, batch_size):
        yield pixels, pixels


def read(path: str) -> Any:
    """One example, for `tfherd predict`."""
    return np.asarray(Image.open(path).convert("L").resize((28, 28)))[..., None] / 255


@lru_cache(maxsize=None)
def _load(folder: Path, split: str) -> tuple[Any, Any]:
    about, file = json.loads((folder / "dataset.json").read_bytes()), folder / f"{split}.tfrecords"
    records = tf.io.tf_record_iterator(str(file)) if file.exists() else []
    examples = [tf.train.Example.FromString(record).features.feature for record in records]
    pixels = np.frombuffer(b"".join(each["img_raw"].bytes_list.value[0] for each in examples), np.uint8)
    labels = np.array([each["label"].int64_list.value[0] for each in examples])
    return pixels.reshape(-1, about["size"], about["size"], about["channels"]), labels
