"""One worker's share of the endless stream of records, as a dataset."""

from __future__ import annotations

from typing import Any, Callable, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._data import order
from trainer._data.records import RecordFile
from trainer._model.interface import Feed


def of_records(records: RecordFile, feed: Feed, start: Callable[[int], int] = int) -> Any:
    """Batches of (position, records), from the feed's position on, or what `start` makes of that."""

    def read(first: int) -> Iterator[tuple[int, Any]]:
        for position, batch in order.batches(
            len(records), feed.seed, start(first), feed.batch_size, feed.worker, feed.workers, feed.gaps
        ):
            # As objects: NumPy's string type would drop a record's trailing zero bytes.
            yield position, np.array([records[index] for index in batch], dtype=object)

    types, shapes = (tf.int64, tf.string), ([], [feed.batch_size])  # type: ignore[var-annotated]
    return tf.data.Dataset.from_generator(read, types, shapes, args=[feed.start])
