"""Host to host, by rsync over TLS. Each server has a key of its own, so no host needs a login on another."""

import os
import tempfile
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from tfherd._transport import tunnel_key
from tfherd._transport.link import CommandFailed, Link, script, source_of

_PROBE_BYTES = 12_000_000
_SLOW_BYTES_A_SECOND = 25_000_000


@dataclass(frozen=True)
class Server:
    endpoint: str
    secret: str = field(repr=False)  # the key and certificate of both ends


def is_slow(link: Link) -> bool:
    """Whether the way from the laptop is much slower than any LAN."""

    def seconds_for(size: int) -> float:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(os.urandom(size))
            began = time.monotonic()
            link.feed(Path(file.name), lambda sent: None, "cat >/dev/null")
            return time.monotonic() - began

    return seconds_for(_PROBE_BYTES) - seconds_for(0) > _PROBE_BYTES / _SLOW_BYTES_A_SECOND


@contextmanager
def serving(
    link: Link, served: str, place: str, endpoint: str, peers: Collection[str], guarding: Mapping[str, str]
) -> Iterator[Server]:
    """`place` is a folder for the server's own files, and is removed at the end."""
    server = Server(endpoint, tunnel_key.new())
    variables = {"served": served, "place": place, "secret": server.secret, "peers": " ".join(peers)}
    variables |= {"port": endpoint.rpartition(":")[2], **{f"{key}_": text for key, text in guarding.items()}}
    variables |= {"program": source_of("relay.py")}
    # The held script's end is noted in this folder, which may be while it is removed.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        link.hold(script("relay_serve.sh"), Path(scratch, "token"), os.getpid(), **variables)
        yield server
        # Its port is a task's, so wait until it is free.
        link.run(
            'rm -f "$place/key.pem"\n'
            'for _ in 1 2 3 4 5 6 7 8 9 10; do [ ! -e "$place" ] || sleep 0.1 || sleep 1; done',
            place=place,
        )


def pull(link: Link, server: Server, rsync: str, body: str, **variables: str) -> bool:
    """Whether a script that has the functions of launcher/scripts/relay_pull.sh went well.

    `rsync` is a path with a python3 or an openssl beside it.
    """
    whole = f"{script('relay_pull.sh')}\n{body}"
    variables |= {"rsync": rsync, "endpoint": server.endpoint, "relay": source_of("relay.py")}
    try:
        link.tell(server.secret.encode(), whole, **variables)
    except CommandFailed:
        return False
    return True
