"""`tfherd prepare images`: decode pictures on all cores, holding only a few at a time."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from operator import itemgetter
from pathlib import Path

from tfherd.data import picture_sources, pictures, splits
from tfherd.data.image_set import ImageSet
from tfherd.data.picture_sources import Example
from tfherd.errors import UserError

_BYTES_PER_BATCH = 1_000_000
_MOST_PER_BATCH = 32
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

_Decoded = tuple[Example, bytes | str]  # pixels, or why there are none


def prepare(source: Path, out: Path, size: int, shares: splits.Shares, root: Path | None = None) -> None:
    found = picture_sources.find(source, root, out)
    examples = splits.completed(found.splits, itemgetter(1), shares)
    skipped = [{"file": name, "reason": "in no class folder"} for name in found.unlabelled]

    def usable(pool: Executor, split: str) -> Iterator[tuple[int, bytes]]:
        for (name, label), outcome in _decoded(pool, found.root, examples[split], size):
            if isinstance(outcome, bytes):
                yield label, outcome
            else:
                skipped.append({"file": name, "reason": outcome})

    # Not forked, since a thread may be drawing the progress bar.
    with ProcessPoolExecutor(_CORES, multiprocessing.get_context("spawn"), _end_with_parent) as pool:
        streams = {split: usable(pool, split) for split in examples}
        try:
            ImageSet(source, found.classes, size, 3, skipped).write(
                out, streams, sum(map(len, examples.values()))
            )
        except BrokenProcessPool:
            raise UserError(
                "A process that decodes pictures was killed. Free some memory, and try again."
            ) from None


def _decoded(pool: Executor, root: Path, examples: list[Example], size: int) -> Iterator[_Decoded]:
    """In order. Executor.map would take on all the work at once, and pile up its results."""
    count = max(1, min(_MOST_PER_BATCH, _BYTES_PER_BATCH // (3 * size * size)))
    under_way: deque[Future[list[_Decoded]]] = deque()
    for start in range(0, len(examples), count):
        under_way.append(pool.submit(_decode, root, examples[start : start + count], size))
        if len(under_way) > 3 * _CORES:
            yield from under_way.popleft().result()
    while under_way:
        yield from under_way.popleft().result()


def _decode(root: Path, examples: list[Example], size: int) -> list[_Decoded]:
    def outcome(path: Path) -> bytes | str:
        try:
            return pictures.read(path, size)
        except pictures.Unusable as reason:
            return str(reason)

    return [(example, outcome(root / example[0])) for example in examples]


def _end_with_parent() -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=wait, daemon=True).start()
