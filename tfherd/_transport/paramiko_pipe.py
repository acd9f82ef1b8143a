"""python -m tfherd._transport.paramiko_pipe COMMAND

Run COMMAND on a host, joined to our streams, as `ssh -T` would. The login's options are in the environment.
"""

import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import BinaryIO

import paramiko

from tfherd._transport.link import _SSH_FAILED
from tfherd._transport.paramiko_login import ParamikoLogin
from tfherd._transport.session import PARAMIKO_OPTIONS

_CHUNK = 1 << 16


def _feed(channel: paramiko.Channel) -> None:
    with suppress(OSError, EOFError):
        while chunk := os.read(0, _CHUNK):
            channel.sendall(chunk)
        channel.shutdown_write()


def _pass_on(receive: Callable[[int], bytes], target: BinaryIO) -> None:
    try:
        while chunk := receive(_CHUNK):
            target.write(chunk)
            target.flush()
    except BrokenPipeError:
        os._exit(_SSH_FAILED)


def main() -> None:
    try:
        channel = ParamikoLogin(json.loads(os.environ.pop(PARAMIKO_OPTIONS)).get).channel(sys.argv[1])
    except ConnectionError as error:
        print(error, file=sys.stderr)
        sys.exit(_SSH_FAILED)
    threading.Thread(target=_feed, args=[channel], daemon=True).start()
    errors = threading.Thread(target=_pass_on, args=[channel.recv_stderr, sys.stderr.buffer], daemon=True)
    errors.start()
    _pass_on(channel.recv, sys.stdout.buffer)
    errors.join()
    os._exit(channel.recv_exit_status() % 256)  # -1, if the connection was lost, is then ssh's 255


if __name__ == "__main__":
    with suppress(KeyboardInterrupt):
        main()
