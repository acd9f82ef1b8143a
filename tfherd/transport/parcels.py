"""Changed files as one tar, by the connection's own put and fetch: for where rsync cannot go."""

import json
import os
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfherd.paths import COLLECTION
from tfherd.snapshot import Snapshot
from tfherd.transport.link import Link


def push(
    link: Link, snapshot: Snapshot, target: str, earlier: list[str], done: Callable[[float], None]
) -> int:
    files = {name: (file.sha256, file.executable) for name, file in snapshot.files.items()}
    link.run('cd "$home"; rm -rf "$target"; mkdir -p "$target"', target=target)
    missing = json.loads(
        _ask(link, "adopt", target=target, folders=snapshot.folders, files=files, earlier=earlier)
    )
    with tempfile.TemporaryDirectory() as scratch:
        parcel = Path(scratch, "parcel")
        with tarfile.open(parcel, "w", format=tarfile.GNU_FORMAT, dereference=True) as tar:
            for name in missing:
                with (snapshot.root / name).open("rb") as file:
                    member = tarfile.TarInfo(name)
                    member.size = snapshot.files[name].size
                    member.mode = 0o700 if snapshot.files[name].executable else 0o600
                    tar.addfile(member, file)
        size = parcel.stat().st_size
        link.feed(parcel, lambda sent: done(sent / size), 'cd "$home/$target"; tar -xmf -', target=target)
    return size


def pull(link: Link, source: str, names: list[str], unfinished: list[str], target: Path) -> int:
    stats = {str(path.relative_to(target)): path.lstat() for path in target.rglob("*")}
    have = {name: [found.st_size, int(found.st_mtime)] for name, found in stats.items()}
    parcel = f"{link.variables['home']}/{source}/parcel-{os.urandom(4).hex()}"
    # Beside the target, so that each file can be renamed into place once it is whole.
    with tempfile.TemporaryDirectory(dir=target, prefix=".incoming-") as scratch:
        local, unpacked = Path(scratch, "parcel"), Path(scratch, "files")
        try:
            _ask(link, "pack", source=source, names=names, unfinished=unfinished, have=have, parcel=parcel)
            link.fetch(parcel, local)
        finally:
            link.run('rm -f "$parcel"', parcel=parcel)
        with tarfile.open(local) as tar:
            tar.extractall(unpacked, filter="data")
        for file in [path for path in unpacked.rglob("*") if path.is_file()]:
            destination = target / file.relative_to(unpacked)
            destination.parent.mkdir(parents=True, exist_ok=True)
            file.replace(destination)
        return local.stat().st_size


def _ask(link: Link, command: str, **asked: Any) -> str:
    program = (COLLECTION / "launcher/parcel.py").read_text()
    body = f'cd "$home"; "$tools/bin/python3" -I -c "$program" {command}'
    return link.tell(json.dumps(asked).encode(), body, program=program)
