"""Keep other users of this machine out of TensorBoard, by who owns a connection or by a secret address."""

import os
import platform
import secrets
import socket
import struct
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

_READS = 3  # a row can be missed while others come and go
_V4_IN_V6 = bytes(10) + b"\xff\xff"


def can_tell_users() -> bool:
    """Not on a Mac. Nor under WSL, where the browser is a program of Windows."""
    if "microsoft" in platform.release().lower():
        return False
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        socket.create_connection(listener.getsockname()),
        listener.accept()[0] as connection,
    ):
        return _is_mine(connection)


def admit(connection: socket.socket, _caller: object) -> bool:
    """Whether a program of this user made it, as sshd does for the user's `ssh -L`. Any other is reset."""
    with suppress(OSError):
        if _is_mine(connection):
            return True
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()
    return False


def new_secret_path() -> str:
    return f"/{secrets.token_hex(16)}"


def only_under(path: str, app: WSGIApplication) -> WSGIApplication:
    """TensorBoard's own answer to a wrong path would name the right one."""

    def answer(request: WSGIEnvironment, respond: StartResponse) -> Iterable[bytes]:
        if secrets.compare_digest(request["PATH_INFO"][: len(path)].encode(), path.encode()):
            return app(request, respond)
        respond("403 Forbidden", [("Content-Type", "text/plain")])
        return [b"Open the whole address that `tfherd tensorboard` printed.\n"]

    return answer


def _is_mine(connection: socket.socket) -> bool:
    ends = connection.getpeername(), connection.getsockname()
    for table, prefix in [("tcp", b""), ("tcp6", _V4_IN_V6)] * _READS:
        callers_end = [_as_in_proc(prefix + socket.inet_aton(address), port) for address, port in ends]
        with suppress(OSError):
            for row in map(str.split, Path("/proc/net", table).read_text().splitlines()):
                if row[1:3] == callers_end:
                    uid, inode = row[7], row[9]
                    return uid == str(os.geteuid()) and inode != "0"  # one that was closed shows as root's
    return False


def _as_in_proc(address: bytes, port: int) -> str:
    words = (int.from_bytes(address[at : at + 4], sys.byteorder) for at in range(0, len(address), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"
