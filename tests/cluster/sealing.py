"""What tests of sealed links do: call and listen as another user, and set a host's clock."""

import errno
import socket
import ssl
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from tests.lab import Host, why_no_other_user
from tests.lab.other_user import OtherUser
from tfherd._transport import tunnel_key

needs_other_user = pytest.mark.skipif(bool(why_no_other_user()), reason=why_no_other_user())

STRANGER_SAYS = b"POST /RPC2 HTTP/1.0\r\nContent-Length: 0\r\nFrom: another user\r\n\r\n"
_TLS_ALERT = b"\x15\x03"
_CUT_OFF = (errno.ECONNREFUSED, errno.ECONNRESET, errno.EPIPE, errno.ENOTCONN)
_PATIENCE = 30


@cache
def _own_tls() -> ssl.SSLContext:
    """With a key like ours, but of another start."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    with tempfile.NamedTemporaryFile("w") as key:
        print(tunnel_key.new(), file=key, flush=True)
        tls.load_cert_chain(key.name)
    return tls


def _answer(user: OtherUser, address: str, port: int, way: str) -> bytes:
    """Empty after a refusal, a reset or a failed handshake."""
    with user.socket() as plain:
        plain.settimeout(_PATIENCE)
        try:
            plain.connect((address, port))
            with _own_tls().wrap_socket(plain) if way == "TLS" else plain as caller:
                caller.sendall(STRANGER_SAYS)
                said = b"" if way == "hanging up" else caller.recv(4096)
        except OSError as error:
            if isinstance(error, ssl.SSLError) or error.errno in _CUT_OFF:
                return b""
            raise
    return b"" if said.startswith(_TLS_ALERT) else said


def answers(user: OtherUser, addresses: Iterable[str], ports: Iterable[int]) -> dict:
    """All that the user gets there. One who hangs up at once has no uid by the time that it is accepted."""
    calls = [
        (each, port, way) for each in addresses for port in ports for way in ("text", "TLS", "hanging up")
    ]
    return {call: said for call in calls if (said := _answer(user, *call))}


@contextmanager
def clock_ahead(host: Host, hours: int) -> Iterator[None]:
    """For the programs that it starts meanwhile."""
    etc, source = host.folder / "etc", Path(__file__).with_name("shifted_clock.c")
    subprocess.run(["cc", "-shared", "-fPIC", f"-DHOURS={hours}", source, "-o", etc / "clock.so"], check=True)
    (etc / "ld.so.preload").write_text("/etc/clock.so\n")
    try:
        assert round((int(host.run("date +%s").stdout) - time.time()) / 3600) == hours
        yield
    finally:
        (etc / "ld.so.preload").unlink()


def take_port(user: OtherUser, address: str, port: int) -> socket.socket | None:
    """None while it is in use."""
    listener = user.socket()
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    try:
        listener.bind((address, port))
        listener.listen(1024)
    except OSError:
        listener.close()
        return None
    listener.settimeout(_PATIENCE)
    return listener
