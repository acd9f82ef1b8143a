"""One connection between two hosts' tunnels."""

import socket
import ssl
import struct
import threading
from collections.abc import Callable
from contextlib import suppress

_PIECE = 1 << 18
_RESET_ON_CLOSE = struct.pack("ii", 1, 0)


class Connection:
    """OpenSSL works in memory here: on a socket, it would make a system call for each 16 kB.

    One thread may send while another receives.
    """

    def __init__(self, far: socket.socket, context: ssl.SSLContext) -> None:
        self.socket = far
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        is_server = context.protocol == ssl.PROTOCOL_TLS_SERVER
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_side=is_server)
        self._lock = threading.Lock()
        self._is_encrypted = True
        self._has_ended = False

    def shake_hands(self) -> None:
        while True:
            try:
                return self._tls.do_handshake()
            except ssl.SSLWantReadError:
                pass
            finally:
                self.socket.sendall(self._outgoing.read())
            self._fill()

    def receive_message(self) -> bytes:
        """What one short `send` has sent, and nothing of what follows."""
        while True:
            with suppress(ssl.SSLWantReadError):
                return self._tls.read(_PIECE)
            self._fill()

    def stop_encrypting(self) -> None:
        self._is_encrypted = False

    def send(self, data: bytes) -> None:
        """Nothing stands for the end."""
        if not self._is_encrypted:
            return _send(self.socket, data)
        with self._lock:
            if data:
                self._tls.write(data)
            else:
                self._say_goodbye()
            sealed = self._outgoing.read()
        return self.socket.sendall(sealed)

    def receive(self) -> bytes:
        """Nothing at the end. A connection that is cut off raises an OSError."""
        if not self._is_encrypted:
            return self._incoming.read() or self.socket.recv(_PIECE)
        while not (data := self._decrypted()) and not self._has_ended:
            self._fill()
        return data

    def _say_goodbye(self) -> None:
        # OpenSSL would go on to read the peer's goodbye, and fail on any data that comes before it.
        unread = self._incoming.read()
        with suppress(ssl.SSLWantReadError):
            self._tls.unwrap()
        self._incoming.write(unread)

    def _decrypted(self) -> bytes:
        pieces = []
        with self._lock, suppress(ssl.SSLWantReadError):
            with suppress(ssl.SSLZeroReturnError):
                while piece := self._tls.read(1 << 14):
                    pieces.append(piece)
            self._has_ended = True
        return b"".join(pieces)

    def _fill(self) -> None:
        if not (sealed := self.socket.recv(_PIECE)):
            raise ConnectionResetError("the connection was cut off")
        with self._lock:
            self._incoming.write(sealed)


def join(near: socket.socket, far: Connection) -> None:
    """Carry both ways until both have ended. A failure on one side becomes a reset on the other."""
    failed = threading.Event()

    def carry(receive: Callable[[], bytes], send: Callable[[bytes], None]) -> None:
        try:
            while data := receive():
                send(data)
            if not failed.is_set():
                send(b"")
        except OSError:
            failed.set()
            for each, how in ((near, socket.SHUT_RD), (far.socket, socket.SHUT_RDWR)):
                reset_on_close(each)
                with suppress(OSError):
                    each.shutdown(how)  # which wakes the other thread

    outward = threading.Thread(target=carry, args=(lambda: near.recv(_PIECE), far.send), daemon=True)
    outward.start()
    carry(far.receive, lambda data: _send(near, data))
    outward.join()


def reset_on_close(connection: socket.socket) -> None:
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, _RESET_ON_CLOSE)


def _send(connection: socket.socket, data: bytes) -> None:
    if data:
        connection.sendall(data)
    else:
        connection.shutdown(socket.SHUT_WR)
