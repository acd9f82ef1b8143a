"""Both ends of the relay's TLS. It is sent as text, so it imports nothing of ours.

`serve KEY PORT COMMAND...` joins each caller to the standard streams of a new COMMAND, so that rsync has no
port of its own. `call KEY ADDRESS:PORT` is rsync's remote shell. KEY has the certificate that both ends show.
"""

import asyncio
import signal
import socket
import ssl
import sys
from contextlib import closing, suppress
from functools import partial

_BUFFER_BYTES = 1 << 20
_SECONDS_TO_CONNECT = 5
_SECONDS_TO_SHAKE_HANDS = 30


def _trusting_only(key: str, is_server: bool) -> ssl.SSLContext:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if is_server else ssl.PROTOCOL_TLS_CLIENT)
    tls.minimum_version, tls.check_hostname, tls.verify_mode = (
        ssl.TLSVersion.TLSv1_3,
        False,
        ssl.CERT_REQUIRED,
    )
    tls.load_cert_chain(key)
    tls.load_verify_locations(key)
    return tls


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with closing(target), suppress(OSError):
        while data := await source.read(_BUFFER_BYTES):
            target.write(data)
            await target.drain()


async def _answer(command: list[str], heard: asyncio.StreamReader, told: asyncio.StreamWriter) -> None:
    pipe = asyncio.subprocess.PIPE
    child = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=_BUFFER_BYTES)
    assert child.stdin
    assert child.stdout
    try:
        await asyncio.gather(_copy(heard, child.stdin), _copy(child.stdout, told))
    finally:
        with suppress(ProcessLookupError):
            child.kill()


async def serve(key: str, port: int, command: list[str]) -> None:
    """Until SIGTERM."""
    ended, tls = asyncio.Event(), _trusting_only(key, is_server=True)
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, ended.set)
    answer = partial(_answer, command)
    await asyncio.start_server(
        answer, "0.0.0.0", port, ssl=tls, ssl_handshake_timeout=_SECONDS_TO_SHAKE_HANDS
    )
    print("listening", flush=True)
    await ended.wait()


async def call(key: str, endpoint: str) -> None:
    """rsync gives its remote shell a socket for each standard stream."""
    address, _, port = endpoint.rpartition(":")
    heard, told = await asyncio.open_connection(
        sock=socket.create_connection((address, int(port)), _SECONDS_TO_CONNECT),
        ssl=_trusting_only(key, is_server=False),
        server_hostname="",
        limit=_BUFFER_BYTES,
    )
    ours = [await asyncio.open_connection(sock=socket.socket(fileno=number)) for number in (0, 1)]
    asking = asyncio.create_task(_copy(ours[0][0], told))
    await _copy(heard, ours[1][1])
    await ours[1][1].wait_closed()
    asking.cancel()  # rsync keeps our input open until we have ended


if __name__ == "__main__":
    end, key, where, *rest = sys.argv[1:]
    asyncio.run(serve(key, int(where), rest) if end == "serve" else call(key, where))
