"""Which examples a worker reads.

All workers see one endless stream: epoch after epoch, each shuffled by seed and epoch number.
Of N workers, worker w takes every Nth example, from the wth on. So their shards are disjoint,
their batches of B together are one process's batch of N*B, and a position in the stream is
all that a resume needs.
"""

from __future__ import annotations

from typing import Iterator, Sequence

import numpy as np

from trainer._data.gaps import Gaps, place_to_read


def batches(
    examples: int, seed: int, start: int, batch_size: int, worker: int, workers: int, gaps: Gaps = ()
) -> Iterator[tuple[int, list[int]]]:
    """Yield each step's position in the stream, with this worker's example numbers."""
    epoch, shuffled = -1, np.arange(0)
    position = start
    while True:
        batch = []
        for own in range(position + worker, position + batch_size * workers, workers):
            place = place_to_read(gaps, own)
            if place // examples != epoch:
                epoch = place // examples
                shuffled = np.random.RandomState([seed, epoch]).permutation(examples)
            batch.append(int(shuffled[place % examples]))
        yield position, batch
        position += batch_size * workers


def resume_positions(saved: Sequence[int], workers: int, in_step: bool) -> list[int]:
    """Where each worker goes on, given where the workers of the saved run stood."""
    if len(saved) == workers and not in_step:
        return list(saved)
    return [sum(saved) // max(1, len(saved))] * workers
