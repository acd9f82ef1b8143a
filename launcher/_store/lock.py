"""The run's lock on one host. It lasts no longer than the process that took it."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from launcher._store import own_file

_shared: list[IO[str]] = []


@contextmanager
def exclusive(run: Path, name: str = "lock") -> Iterator[None]:
    """For whatever removes results or moves them aside."""
    path = own_file(run, name)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def share(run: Path) -> None:
    """For one pass of a fetch, which must work on a full disk too."""
    with suppress(OSError):
        path = own_file(run, "lock")
        path.parent.mkdir(exist_ok=True)
        _shared.append(path.open("a+"))
        fcntl.flock(_shared[-1], fcntl.LOCK_SH)
