"""What the trainer should compute on the tests' 8x8 patterns, in NumPy."""

from pathlib import Path

import numpy as np

from trainer._data import order
from trainer._data.records import RecordFile

MEAN = 128


def pictures(data: Path, split: str) -> tuple[np.ndarray, np.ndarray]:
    """The nth record has label n % 3, and its pixels follow the feature's name and three headers."""
    records = RecordFile(data / f"{split}.tfrecords")
    pixels = [records[n].partition(b"img_raw")[2][6:70] for n in range(len(records))]
    return np.frombuffer(b"".join(pixels), np.uint8).reshape(-1, 8, 8), np.arange(len(records)) % 3


def examples(data: Path, split: str, window: slice = slice(8)) -> tuple[np.ndarray, np.ndarray]:
    pixels, labels = pictures(data, split)
    return (pixels[:, window, window].reshape(len(labels), -1) - float(MEAN)) / 255, labels


def batch(data: Path, places: slice) -> tuple[np.ndarray, np.ndarray]:
    """The examples at these places in the first epoch."""
    inputs, labels = examples(data, "train")
    chosen = next(order.batches(len(labels), 1, 0, len(labels), 0, 1))[1][places]
    return inputs[chosen], labels[chosen]


def probabilities(logits: np.ndarray) -> np.ndarray:
    return np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)


def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> float:
    return float(-np.log(probabilities(logits)[np.arange(len(labels)), labels]).mean())


def waves(side: int, channels: int) -> np.ndarray:
    """Two pictures with edges and colours, the same on any machine."""
    picture, row, column, channel = np.indices((2, side, side, channels))
    return ((row * (3 + picture) + column * (2 + channel) + row * column // 9) % 256).astype(np.uint8)
