"""Send a whole snapshot, with no manifest. Paths on the host are relative to its tfherd_home."""

from collections.abc import Callable

from tfherd._transport import parcels
from tfherd._transport.link import Link
from tfherd._transport.rsync import Rsync
from tfherd._transport.snapshot import Snapshot


def push_folder(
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
        sent = push_parcels(link, snapshot, arriving, earlier, done)
    snapshot.check_unchanged()
    link.run('put_in_place "$home/$arriving" "$home/$target"', arriving=arriving, target=target)
    return sent


def push_parcels(
    link: Link, snapshot: Snapshot, target: str, earlier: list[str], done: Callable[[float], None]
) -> int:
    link.run('cd "$home"; rm -rf "$target"; mkdir -p "$target"', target=target)
    files = parcels._contents(snapshot)
    missing = parcels._ask(
        link, "adopt", target=target, folders=snapshot.folders, files=files, earlier=earlier
    )
    return parcels._send(link, snapshot.root, missing, target, done)
