"""A command on a host that stays open, with its input and output joined to ours."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

_SECONDS_BETWEEN_LINES = 0.25


@runtime_checkable
class HasChannels(Protocol):
    """A connection with no pipe, but with paramiko's channels."""

    def _channel(self, command: str, anew: bool = False) -> Any: ...

    def _login_options(self) -> dict[str, Any]: ...

    @property
    def _has_channels(self) -> bool: ...


@dataclass(frozen=True)
class Stream:
    send: Callable[[bytes], None]  # may raise OSError
    lines: Iterator[bytes]
    end_input: Callable[[], None]
    wait: Callable[[], tuple[int, bytes]]  # gives the exit code and standard error

    def finish(self) -> tuple[int, bytes]:
        self.end_input()
        return self.wait()

    def outcome(self) -> tuple[int, bytes, bytes]:
        """End the input. Returns the exit code, what is left of the output, and standard error."""
        self.end_input()
        out = b"".join(self.lines)
        code, err = self.wait()
        return code, out, err


def of_program(argv: list[str]) -> Stream:
    errors = tempfile.TemporaryFile()  # noqa: SIM115
    process = subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=errors)
    stdin, stdout = process.stdin, process.stdout
    assert stdin
    assert stdout

    def send(content: bytes) -> None:
        stdin.write(content)
        stdin.flush()

    def end_input() -> None:
        with suppress(OSError):
            stdin.close()

    def wait() -> tuple[int, bytes]:
        with stdout, errors:
            code = process.wait()
            errors.seek(0)
            return code, errors.read()

    return Stream(send, iter(stdout), end_input, wait)


def of_channel(channel: Any) -> Stream:
    def send(content: bytes) -> None:
        try:
            channel.sendall(content)
        except EOFError:
            raise BrokenPipeError from None

    def end_input() -> None:
        with suppress(OSError, EOFError):
            channel.shutdown_write()

    def wait() -> tuple[int, bytes]:
        said = channel.makefile_stderr("rb").read()
        return channel.recv_exit_status() % 256, said  # -1, if the connection was lost, is then ssh's 255

    return Stream(send, iter(channel.makefile("rb", 1 << 16)), end_input, wait)


def held_by_a_child(connection: HasChannels, command: str, token: Path, owner: int) -> Iterator[bytes]:
    """As Link.hold, with a process that has a connection of its own. Yields what the command prints."""
    reading, writing = os.pipe()
    if os.fork():
        os.close(writing)
        with open(reading, "rb") as lines:
            yield from lines
        return
    try:
        os.setsid()
        nothing = os.open(os.devnull, os.O_RDWR)
        for number in {*map(int, os.listdir("/dev/fd"))} - {writing, nothing}:
            os.dup2(nothing, number)  # whoever waits for the other end of these must not wait for us
        stream = of_channel(connection._channel(command, anew=True))
        stream.send(token.read_bytes())
        for line in stream.lines:
            os.write(writing, line)
            if line == b"== end\n":
                break
        os.close(writing)
        while token.exists() and _is_alive(owner):
            stream.send(b"\n")
            time.sleep(_SECONDS_BETWEEN_LINES)
        stream.finish()
    finally:
        with suppress(OSError):
            Path(f"{token}.ended").touch()
        os._exit(0)


def _is_alive(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError:
        return False
    with suppress(OSError):
        return b") Z" not in Path(f"/proc/{process}/stat").read_bytes()
    return True
