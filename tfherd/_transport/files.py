"""Move the files that are named, and no others. Paths on the host are relative to its tfherd_home."""

import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path

from tfherd._transport import parcels
from tfherd._transport.link import Link
from tfherd._transport.order import Order
from tfherd._transport.rsync import Rsync


def push(
    link: Link, root: Path, names: Path, target: str, earlier: list[str], done: Callable[[float], None]
) -> int:
    """`names` is from rsync.write_names. An `earlier` folder's files are patched. Returns the bytes sent."""
    if not names.stat().st_size:
        return 0
    if rsync := Rsync.over(link):
        return rsync.push_listed(root, names, target, earlier, done, "rX")
    listed = (os.fsdecode(name.removeprefix(b"./")) for name in names.read_bytes().split(b"\0")[:-1])
    return parcels.send(link, root, listed, target, done)


def pull(
    link: Link,
    source: str,
    stamps: Mapping[str, list[int]],
    target: Path,
    waiting: Path,
    done: Callable[[float], None],
) -> int:
    """Leaves just these files in `waiting`. `stamps` are sizes and times. Returns the bytes received."""
    _keep_only(waiting, stamps)
    if not stamps:
        return 0
    order = Order(source, list(stamps), [], "*", target, waiting)
    rsync = Rsync.over(link, may_download=False)  # a laptop that only fetches needs no internet
    received = rsync.pull_named(order, done) if rsync else parcels.receive(link, order, dict(stamps), done)
    _keep_only(waiting, stamps)
    return received


def _keep_only(waiting: Path, names: Collection[str]) -> None:
    for folder, folders, files in os.walk(waiting, topdown=False):
        for path in (Path(folder, name) for name in [*files, *folders]):
            if path.is_symlink() or (path.is_file() and str(path.relative_to(waiting)) not in names):
                path.unlink()
            elif path.is_dir() and not any(path.iterdir()):
                path.rmdir()
    waiting.mkdir(parents=True, exist_ok=True)
