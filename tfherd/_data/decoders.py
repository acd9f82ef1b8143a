"""Decode pictures on all cores, holding only a few at a time."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import TypeVar

from tfherd._base.errors import UserError
from tfherd._data.pictures import Unusable

_BYTES_PER_BATCH = 1_000_000
_MOST_PER_BATCH = 32
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@contextmanager
def pool(processes: bool = True) -> Iterator[Executor]:
    spawn = multiprocessing.get_context("spawn")  # not forked, since a thread may be drawing the progress bar
    try:
        with (
            ProcessPoolExecutor(_CORES, spawn, _end_with_parent)
            if processes
            else ThreadPoolExecutor(1) as made
        ):
            yield made
    except BrokenProcessPool:
        raise UserError(
            "A process that decodes pictures was killed. Free some memory, and try again."
        ) from None


def decoded(
    executor: Executor, decode: Callable[[_Item], _Result], items: list[_Item], size: int
) -> Iterator[tuple[_Item, _Result | Unusable]]:
    """In order. Executor.map would take on all the work at once, and pile up its results."""
    count = max(1, min(_MOST_PER_BATCH, _BYTES_PER_BATCH // (3 * size * size)))
    under_way: deque[Future[list[tuple[_Item, _Result | Unusable]]]] = deque()
    for start in range(0, len(items), count):
        under_way.append(executor.submit(_batch, decode, items[start : start + count]))
        if len(under_way) > 3 * _CORES:
            yield from under_way.popleft().result()
    while under_way:
        yield from under_way.popleft().result()


def _batch(decode: Callable[[_Item], _Result], items: list[_Item]) -> list[tuple[_Item, _Result | Unusable]]:
    def outcome(item: _Item) -> _Result | Unusable:
        try:
            return decode(item)
        except Unusable as reason:
            return reason

    return [(item, outcome(item)) for item in items]


def _end_with_parent() -> None:
    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle
    threading.Thread(target=wait, daemon=True).start()
