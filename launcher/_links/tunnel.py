"""The tunnel of one host: python -m launcher._links.tunnel FOLDER HOST GUARD_LIBRARY

The port guard hands it each call for another host, with the line `PORT HOST`. It opens a TLS connection to
that host's tunnel and passes the line on. That one connects to the port on loopback, if the listener is the
owner's, and answers with one byte: an errno, or 0. The byte goes back to the guard, and the data follows.
"""

import ctypes
import errno
import ipaddress
import resource
import selectors
import socket
import ssl
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from launcher._links import files
from launcher._links.connection import Connection, join, reset_on_close

_FOR_THE_GUARD = "127.0.0.2"  # as in guard.c; a task or supervisord has the same port on 127.0.0.1
_FOR_OTHER_LOGINS = "127.0.0.3"  # if the hosts' address is loopback
_SECONDS_TO_CONNECT = 30.0
_MOST_UNKNOWN_CALLERS = 256
_IP_FREEBIND = 15
# A peer that has vanished is let go after five minutes, long after the keeper has acted.
_KEEPALIVE = {socket.TCP_KEEPIDLE: 120, socket.TCP_KEEPINTVL: 20, socket.TCP_KEEPCNT: 9}

_Handler = Callable[[socket.socket], None]


class Tunnel:
    def __init__(self, folder: Path, host: str, guard_library: str) -> None:
        self._links, self._host = files.read(folder), host
        self._guard = ctypes.CDLL(guard_library)
        self._client = _context(ssl.PROTOCOL_TLS_CLIENT, folder / files.KEY)
        self._server = _context(ssl.PROTOCOL_TLS_SERVER, folder / files.KEY)
        self._server.num_tickets = 0
        self._unknown = _UnknownCallers()
        self._listeners = selectors.DefaultSelector()
        self._last_failures: dict[str, str] = {}

    def listen(self) -> None:
        own = self._links["hosts"][self._host]
        found = {*own["own_addresses"], *self._links["resolved"][own["address"]]}
        outer = {_reachable(address) for address in found if ":" not in address}
        for address, handler in {**dict.fromkeys(outer, self._answer), _FOR_THE_GUARD: self._call}.items():
            listener = socket.socket()
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)  # it may be a NAT's, or not be up yet
            try:
                listener.bind((address, own["tunnel_port"]))
                listener.listen(socket.SOMAXCONN)
            except OSError as error:
                sys.exit(f"The tunnel cannot listen at {address}:{own['tunnel_port']}: {error.strerror}")
            listener.setblocking(False)
            self._listeners.register(listener, selectors.EVENT_READ, (listener, handler))
        _log(f"The tunnel of {self._host} listens on port {own['tunnel_port']}")

    def serve(self) -> None:
        while True:
            for key, _ in self._listeners.select():
                try:
                    self._accept(*key.data)
                except (BlockingIOError, ConnectionError):
                    pass
                except (OSError, RuntimeError):  # out of files or threads
                    self._unknown.drop_one()
                    time.sleep(0.05)

    def _accept(self, listener: socket.socket, handler: _Handler) -> None:
        caller, (address, _) = listener.accept()
        if handler == self._answer:
            self._unknown.add(caller, address)
        elif not self._guard.tfherd_is_from_owner(caller.fileno()):
            reset_on_close(caller)
            return caller.close()
        return threading.Thread(target=self._handle, args=(caller, handler), daemon=True).start()

    def _handle(self, caller: socket.socket, handler: _Handler) -> None:
        with caller, suppress(OSError, ValueError, KeyError, RuntimeError):
            _tune(caller)
            handler(caller)

    def _call(self, near: socket.socket) -> None:
        request = near.recv(1024)
        _, host = _parsed(request)
        with socket.socket() as outer:
            far = Connection(_tune(outer), self._client)
            answer = self._ask(far, host, request)
            near.sendall(bytes([answer]))
            if not answer:
                self._carry(near, far)

    def _ask(self, far: Connection, host: str, request: bytes) -> int:
        """Returns an errno. Whoever is not this start's tunnel counts as a refusal."""
        called = self._links["hosts"][host]
        try:
            address = _reachable(socket.gethostbyname(called["address"]))
            far.socket.connect((address, called["tunnel_port"]))
            far.shake_hands()
            far.send(request)
            answer = far.receive_message()
        except OSError as error:
            if self._last_failures.get(host) != str(error):
                self._last_failures[host] = str(error)
                _log(f"No connection to {host} at {called['address']}:{called['tunnel_port']}: {error}")
            if isinstance(error, ssl.SSLError | ConnectionError):
                return errno.ECONNREFUSED
            return errno.ETIMEDOUT if isinstance(error, TimeoutError) else errno.EHOSTUNREACH
        self._last_failures.pop(host, None)
        return answer[0] if answer else errno.ECONNREFUSED

    def _answer(self, outer: socket.socket) -> None:
        with self._unknown.proving(outer):
            far = Connection(outer, self._server)
            far.shake_hands()
            port, host = _parsed(far.receive_message())
        with socket.socket() as near:
            answer = errno.ECONNREFUSED  # all hosts have one key, so a call that went astray gets this far
            if host == self._host:
                answer = self._guard.tfherd_connect_to_owner(_tune(near).fileno(), port)
            far.send(bytes([answer]))
            if not answer:
                self._carry(near, far)

    def _carry(self, near: socket.socket, far: Connection) -> None:
        if not self._links["encrypt"]:
            far.stop_encrypting()
        near.settimeout(None)
        far.socket.settimeout(None)
        join(near, far)


class _UnknownCallers:
    """Those that have not shown the key yet. However many a stranger opens, a new one gets its turn."""

    def __init__(self) -> None:
        self._addresses: dict[socket.socket, str] = {}  # the oldest first
        self._lock = threading.Lock()

    def add(self, caller: socket.socket, address: str) -> None:
        if len(self._addresses) >= _MOST_UNKNOWN_CALLERS:
            self.drop_one()
        with self._lock:
            self._addresses[caller] = address

    def drop_one(self) -> None:
        """The oldest from the address that has the most."""
        with self._lock:
            for busiest, _ in Counter(self._addresses.values()).most_common(1):
                caller = next(each for each, address in self._addresses.items() if address == busiest)
                del self._addresses[caller]
                with suppress(OSError):
                    caller.shutdown(socket.SHUT_RD)

    @contextmanager
    def proving(self, caller: socket.socket) -> Iterator[None]:
        try:
            yield
        except OSError:
            reset_on_close(caller)
            raise
        finally:
            with self._lock:
                self._addresses.pop(caller, None)


def _context(side: ssl._SSLMethod, key: Path) -> ssl.SSLContext:
    """Each side shows this start's certificate, and trusts no other."""
    context = ssl.SSLContext(side)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(key)
    context.load_verify_locations(key)
    return context


def _reachable(address: str) -> str:
    found = ipaddress.ip_address(address)
    return _FOR_OTHER_LOGINS if found.is_loopback or found.is_unspecified else address


def _parsed(request: bytes) -> tuple[int, str]:
    port, host = request.decode().removesuffix("\n").split(" ", 1)
    return int(port), host


def _tune(connection: socket.socket) -> socket.socket:
    connection.settimeout(_SECONDS_TO_CONNECT)
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in {socket.TCP_NODELAY: 1, **_KEEPALIVE}.items():
        connection.setsockopt(socket.IPPROTO_TCP, option, value)
    return connection


def _log(line: str) -> None:
    with suppress(OSError):
        print(time.strftime("%Y-%m-%d %H:%M:%S"), line, flush=True)


def main() -> None:
    folder, host, guard_library = sys.argv[1:]
    most_files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    threading.stack_size(1 << 19)
    tunnel = Tunnel(Path(folder), host, guard_library)
    tunnel.listen()
    tunnel.serve()


if __name__ == "__main__":
    main()
