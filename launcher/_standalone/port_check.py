"""Try whether hosts reach each other's ports. It is sent as text, so it imports nothing of ours."""

import json
import os
import select
import socket
import struct
import sys
import time
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

_SECONDS_TO_CONNECT = 4
_SECONDS_TO_LISTEN = 60
_HANG_UP = b"hang up"


def resolved(names: Collection[str]) -> list[str]:
    """Their addresses, as this host sees them."""
    found = set()
    for name in names:
        with suppress(OSError, UnicodeError):
            found |= {str(place[0]) for *_, place in socket.getaddrinfo(name, None)}
    return sorted(found)


def listen(address: str, calls_due: dict[int, int], token: bytes, peers: Collection[str] = ()) -> None:
    """Stand in for the tasks, in the background, until each port has had its calls."""
    servers = {socket.create_server((address, port), backlog=1024): due for port, due in calls_due.items()}
    if os.fork():
        return
    os.setsid()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    deadline, welcome = time.monotonic() + _SECONDS_TO_LISTEN, resolved(peers)
    while max(servers.values()) > 0 and time.monotonic() < deadline:
        for server in select.select(list(servers), [], [], 1)[0]:
            with suppress(OSError), server.accept()[0] as caller:
                _reset_at_close(caller, True)
                caller.settimeout(1)
                origin, said = caller.getpeername()[0], caller.recv(256).strip()
                if not (origin in welcome or origin.startswith("127.")):
                    continue
                if said == token + _HANG_UP:
                    return
                if said == token:
                    servers[server] -= 1
                    _reset_at_close(caller, False)
                    caller.sendall(token)


def _reset_at_close(caller: socket.socket, is_on: bool) -> None:
    """A reset is all that a caller without the token gets."""
    caller.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", is_on, 0))


def connect(address: str, port: int, token: bytes) -> str:
    """Returns `heard` if our own listener answered, and otherwise what happened."""
    try:
        with socket.create_connection((address, port), _SECONDS_TO_CONNECT) as connection:
            with suppress(OSError):
                connection.sendall(token + b"\n")
                if connection.recv(256) == token:
                    return "heard"
            return "open"
    except OSError as error:
        return error.strerror or "timed out"
    except UnicodeError:  # as for a..example.org
        return "not a valid name"


def main() -> None:
    command, asked = sys.argv[1], json.load(sys.stdin)
    token = asked["token"].encode()
    if command == "listen":
        try:
            listen(asked["address"], dict(asked["calls_due"]), token, asked.get("peers", ()))
        except OSError:  # a port was taken a moment ago, which starting will notice
            return
        print("listening")
    elif command == "hang-up":
        connect(asked["address"], asked["port"], token + _HANG_UP)
    else:
        with ThreadPoolExecutor(64) as pool:
            endpoints = asked["endpoints"]
            outcomes = pool.map(lambda endpoint: connect(endpoint[0], endpoint[1], token), endpoints)
            for (address, port), outcome in zip(endpoints, outcomes, strict=True):
                print(address, port, outcome)


if __name__ == "__main__":
    main()
