"""Fetch what changed of folders, by patterns. Paths on the host are relative to its tfherd_home."""

import os
from collections.abc import Callable
from pathlib import Path

from tfherd._transport import parcels
from tfherd._transport.link import Link
from tfherd._transport.order import Order
from tfherd._transport.rsync import Rsync
from tfherd.legacy.pushing import ask

_MOST_TRIES = 3


def pull(link: Link, order: Order, done: Callable[[float], None]) -> int:
    """Leaves in `order.waiting` just what differs from `order.target`. Returns the bytes received."""
    order.waiting.mkdir(parents=True, exist_ok=True)
    if rsync := Rsync.over(link, may_download=False):  # a laptop that only fetches needs no internet
        return pull_by_rsync(rsync, order, done)
    return pull_parcels(link, order, done)


def pull_parcels(link: Link, order: Order, done: Callable[[float], None]) -> int:
    """A file that has only grown, or whose transfer was cut, goes on from where the laptop's copy ends."""
    there = ask(
        link, "survey", source=order.source, names=order.names, unfinished=order.unfinished, only=order.only
    )
    parcels.refuse_outside(link.host, there)
    stale = {name: stamp for name, stamp in there.items() if _stamp(order.target / name) != stamp}
    for path in [path for path in order.waiting.rglob("*") if not path.is_dir()]:
        if str(path.relative_to(order.waiting)) not in stale:
            path.unlink()
    return parcels.receive(link, order, stale, done)


def pull_by_rsync(self: Rsync, order: Order, done: Callable[[float], None]) -> int:
    """Returns the bytes received."""
    rules = [f"--exclude={pattern}" for pattern in order.unfinished]
    for name in order.names:
        rules += [f"--include=/{Path(name).parent}/", f"--include=/{name}", f"--include=/{name}/**/"]
        rules += [f"--include=/{name}/{order.only}", f"--include=/{name}/**/{order.only}"]
    keeping = ["--recursive", "--times", "--links", "--safe-links", "--chmod=ugo=rwX"]
    # In place, what a cut leaves is the base of the next try. Times count to the nanosecond.
    base = os.path.relpath(order.target, order.waiting)
    resuming = [
        "--inplace",
        "--partial",
        f"--compare-dest={base}",
        "--modify-window=-1",
        "--delete-excluded",
    ]
    arguments = [*keeping, *resuming, *rules, "--exclude=*", f"host:{order.source}/", f"{order.waiting}/"]
    received = 0
    for _ in range(_MOST_TRIES):  # a further try removes what is half here of a file that vanished
        received += self._run(arguments, done, "received")
        if not self._files_vanished:
            break
    return received


def _stamp(path: Path) -> list[int] | None:
    return [path.stat().st_size, path.stat().st_mtime_ns] if path.is_file() else None
