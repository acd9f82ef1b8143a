"""Changed files in parcels, by the connection's own put and fetch: for where rsync cannot go."""

import json
import os
import shutil
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from _tfherd_shared.content import sha256_of
from tfherd._base.errors import UserError
from tfherd._transport.link import Link
from tfherd._transport.order import Order

_PARCEL_BYTES = 16 << 20  # the most that a cut loses
_Piece = tuple[str, int, int]  # a file's name, an offset and a length


def send(link: Link, root: Path, names: Iterable[str], target: str, done: Callable[[float], None]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        parcel = Path(scratch, "parcel")
        with tarfile.open(parcel, "w", format=tarfile.GNU_FORMAT) as tar:
            for name in names:
                with (root / name).open("rb") as file:
                    found, member = os.fstat(file.fileno()), tarfile.TarInfo(name)
                    member.size, member.mode = found.st_size, 0o600 | found.st_mode & 0o100
                    tar.addfile(member, file)
        size = parcel.stat().st_size
        link.feed(parcel, lambda sent: done(sent / size), 'cd "$home/$target"; tar -xmf -', target=target)
    return size


def listing(link: Link, source: str) -> dict[str, list[int] | None]:
    """The size and time of each file in a folder; None for a folder in it."""
    found = dict(_ask(link, "listing", source=source))
    refuse_outside(link.host, found)
    return found


def refuse_outside(host: str, names: Iterable[str]) -> None:
    for name in names:
        if name.startswith("/") or ".." in name.split("/"):
            raise UserError(
                f"{host}: it offers the file {name!r}, which is outside the run. Check that host."
            )


def receive(link: Link, order: Order, stale: dict[str, list[int]], done: Callable[[float], None]) -> int:
    offsets = _take_up(link, order, {name: size for name, (size, _) in stale.items()})
    total = sum(stale[name][0] - offset for name, offset in offsets.items())
    asked = received = 0
    vanished: set[str] = set()
    for pieces in _batches({name: (offset, stale[name][0]) for name, offset in offsets.items()}):
        for (name, _, length), had in zip(pieces, _fetch_pieces(link, order, pieces), strict=True):
            asked, received = asked + length, received + had
            if had < length:
                vanished.add(name)
        done(asked / total)
    for name, (_, modified) in stale.items():
        if name in vanished:
            (order.waiting / name).unlink()
        else:
            os.utime(order.waiting / name, ns=(modified, modified))
    return received


def in_flux(link: Link, source: str, stamps: dict[str, tuple[int, int]]) -> list[str]:
    return list(_ask(link, "in_flux", source=source, stamps=stamps)) if stamps else []


def _take_up(link: Link, order: Order, sizes: dict[str, int]) -> dict[str, int]:
    """Leave in `waiting` the part of each file that the laptop has already, and return its length."""
    bases, beginnings = {}, {}
    for name, size in sizes.items():
        base = next((root / name for root in (order.waiting, order.target) if (root / name).is_file()), None)
        if base and 0 < base.stat().st_size <= size:
            beginnings[name] = (base.stat().st_size, sha256_of(base))
            bases[name] = base
    alike = set(_ask(link, "begin_alike", source=order.source, beginnings=beginnings) if bases else ())
    for name in sizes:
        path = order.waiting / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if name not in alike:
            path.write_bytes(b"")
        elif bases[name] != path:
            shutil.copyfile(bases[name], path)
    return {name: (order.waiting / name).stat().st_size for name in sizes}


def _batches(spans: dict[str, tuple[int, int]]) -> Iterator[list[_Piece]]:
    batch: list[_Piece] = []
    room = _PARCEL_BYTES
    for name, (offset, end) in spans.items():
        while offset < end:
            length = min(room, end - offset)
            batch.append((name, offset, length))
            offset, room = offset + length, room - length
            if not room:
                yield batch
                batch, room = [], _PARCEL_BYTES
    if batch:
        yield batch


def _fetch_pieces(link: Link, order: Order, pieces: list[_Piece]) -> list[int]:
    """Returns their lengths, which fall short where a file has shrunk or gone."""
    parcel = f"{link.variables['run']}/parcels/{os.urandom(4).hex()}"
    with tempfile.TemporaryDirectory() as scratch:
        local = Path(scratch, "parcel")
        try:
            lengths = _ask(link, "pack", source=order.source, pieces=pieces, parcel=parcel)
            link.fetch(parcel, local)
        finally:
            link.run('rm -f "$parcel"', parcel=parcel)
        with local.open("rb") as joined:
            for (name, _, _), length in zip(pieces, lengths, strict=True):
                with (order.waiting / name).open("ab") as file:
                    file.write(joined.read(length))
    return list(lengths)


def _ask(link: Link, function: str, **asked: object) -> Any:
    return json.loads(link.ask("parcel.py", function, **asked))
