"""Send a whole snapshot, with no manifest. Paths on the host are relative to its tfherd_home."""

import json
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tfherd._transport import parcels
from tfherd._transport.link import Link
from tfherd._transport.rsync import Rsync, write_names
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
        sent = push_by_rsync(
            rsync, snapshot.root, [*snapshot.folders, *snapshot.files], arriving, earlier, done
        )
    else:
        sent = push_parcels(link, snapshot, arriving, earlier, done)
    snapshot.check_unchanged()
    link.run('put_in_place "$home/$arriving" "$home/$target"', arriving=arriving, target=target)
    return sent


def push_parcels(
    link: Link, snapshot: Snapshot, target: str, earlier: list[str], done: Callable[[float], None]
) -> int:
    link.run('cd "$home"; rm -rf "$target"; mkdir -p "$target"', target=target)
    files = _contents(snapshot)
    missing = ask(link, "adopt", target=target, folders=snapshot.folders, files=files, earlier=earlier)
    return parcels.send(link, snapshot.root, missing, target, done)


def push_by_rsync(
    self: Rsync,
    root: Path,
    names: Iterable[str],
    target: str,
    earlier: list[str],
    done: Callable[[float], None],
) -> int:
    with tempfile.NamedTemporaryFile() as listing:
        return self.push_listed(root, write_names(Path(listing.name), names), target, earlier, done, "rwX")


def compare(link: Link, snapshot: Snapshot, earlier: list[str]) -> dict[str, str]:
    """By name: added, changed or removed, since the newest of the `earlier` versions."""
    return dict(ask(link, "compare", files=_contents(snapshot), earlier=earlier))


def ask(link: Link, function: str, **asked: object) -> Any:
    body = f'cd "$home"; "$tools/bin/python3" -I -c "$program" {function}'
    program = Path(__file__).with_name("parcel.py").read_text()
    return json.loads(link.tell(json.dumps(asked).encode(), body, program=program))


def _contents(snapshot: Snapshot) -> dict[str, tuple[str, bool]]:
    return {name: (file.sha256, file.executable) for name, file in snapshot.files.items()}
