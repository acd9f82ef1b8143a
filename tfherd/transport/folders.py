"""Move folders, and of them only what changed. Paths on the host are relative to its tfherd_home."""

from collections.abc import Callable

from tfherd.snapshot import Snapshot
from tfherd.transport import parcels
from tfherd.transport.link import Link
from tfherd.transport.order import Order
from tfherd.transport.rsync import Rsync


def push(
    link: Link,
    snapshot: Snapshot,
    incoming: str,
    target: str,
    earlier: list[str],
    done: Callable[[float], None],
) -> int:
    """`target` appears only when it is whole. Returns the bytes sent."""
    # What a cut transfer of the same version left is kept; anything else there is dropped.
    arriving = f"{incoming}/{snapshot.version}"
    link.run(
        'mkdir -p "$home/$arriving" "$home/${target%/*}"; cd "$home"\n'
        'for old in "$incoming"/*; do [ "$old" = "$arriving" ] || rm -rf "$old"; done',
        incoming=incoming,
        arriving=arriving,
        target=target,
    )
    if rsync := Rsync.over(link):
        sent = rsync.push(snapshot.root, [*snapshot.folders, *snapshot.files], arriving, earlier, done)
    else:
        sent = parcels.push(link, snapshot, arriving, earlier, done)
    snapshot.check_unchanged()
    link.run('put_in_place "$home/$arriving" "$home/$target"', arriving=arriving, target=target)
    return sent


def pull(link: Link, order: Order, done: Callable[[float], None]) -> int:
    """Leaves in `order.waiting` just what differs from `order.target`. Returns the bytes received."""
    order.waiting.mkdir(parents=True, exist_ok=True)
    if rsync := Rsync.over(link, may_download=False):  # a laptop that only fetches needs no internet
        return rsync.pull(order, done)
    return parcels.pull(link, order, done)
