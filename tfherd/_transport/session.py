"""A script on a host, joined to the user's own terminal or streams. A step saves it for the command."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Self

from tfherd._base.errors import UserError
from tfherd._transport import become_pipe, master_pipe
from tfherd._transport.become import Become
from tfherd._transport.link import (
    _ERRORS_MARKER,
    MARKER,
    READ_SCRIPT,
    Connection,
    Link,
    _framed,
    in_any_shell,
    script,
)
from tfherd._transport.piped import Piped

VARIABLE = "TFHERD_SESSION"  # the file in which the step is to save it
PARAMIKO_OPTIONS = "TFHERD_PARAMIKO_OPTIONS"
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Session:
    host: str
    pipe: list[str]
    environment: dict[str, str]  # the pipe's passwords, which must stay out of the process list
    without_a_terminal: str  # what stands in the way of one, if anything
    body: str
    variables: dict[str, str]

    @classmethod
    def of(cls, link: Link, connection: Connection, body: str, **variables: str) -> Self:
        pipe, environment, obstacle = link.pipe(), {}, ""
        if isinstance(connection, Become):
            environment, obstacle = {become_pipe.PASSWORD: os.environ[become_pipe.PASSWORD]}, "become"
        elif channels := link._channels():
            pipe, obstacle = [sys.executable, "-Pm", "tfherd._transport.paramiko_pipe"], "paramiko"
            environment = {PARAMIKO_OPTIONS: json.dumps(channels._login_options())}
        if not pipe:
            raise UserError(
                f"{link.host}: its connection cannot be held open for a shell. Use ssh, paramiko or local, "
                "and after a login by password keep ControlPersist in ssh_args."
            )
        return cls(link.host, pipe, environment, obstacle, body, link.variables | variables)

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)))

    @classmethod
    def load(cls, path: Path) -> Self:
        return cls(**json.loads(path.read_text()))

    def in_a_terminal(self, **variables: str) -> list[str]:
        """The command line for it. The script is an argument, so no variable may be a secret."""
        if self.without_a_terminal:
            raise UserError(
                f"{self.host}: tfherd cannot give a terminal over {self.without_a_terminal}. "
                "Run a command with -c, or log in by plain ssh as the run's own user."
            )
        pipe = self.pipe
        if master_pipe.__file__ in pipe:  # which would put pipes in between
            path, *ssh = pipe[pipe.index(master_pipe.__file__) + 1 :]
            pipe = master_pipe._through(path, ssh)
        whole = self._link().whole_script(self.body, variables)
        text = script("login.sh") + whole.partition("\n")[2]  # without the marker
        return [*("-t" if word == "-T" else word for word in pipe), in_any_shell(text)]

    def relay(self, **variables: str) -> int:
        """Pass our three streams through, less what the login prints. Returns the script's exit code."""
        link, piped = self._link(), subprocess.PIPE
        process = subprocess.Popen(
            [*self.pipe, READ_SCRIPT],
            stdin=piped,
            stdout=piped,
            stderr=piped,
            env=os.environ | self.environment,
        )
        assert process.stdout
        framed, said = _framed(link._script(self.body, variables)), bytearray()
        threading.Thread(target=_feed, args=[process.stdin, framed], daemon=True).start()
        errors = threading.Thread(
            target=_pass_on, args=[process.stderr, _ERRORS_MARKER, said, 2], daemon=True
        )
        errors.start()
        has_begun = _pass_on(process.stdout, MARKER, banner := bytearray(), 1)
        code = process.wait()
        errors.join()
        if not has_begun:
            link.answer(code, bytes(banner), bytes(said))  # which raises, with the cause
        return code if code >= 0 else 128 - code

    def _link(self) -> Link:
        link = Link(self.host, Piped(self.pipe))
        link.variables = self.variables
        return link


def _feed(pipe: IO[bytes], first: bytes) -> None:
    with suppress(OSError), pipe:  # the script need not read it all, and our own may be closed
        chunk = first
        while chunk:
            pipe.write(chunk)
            pipe.flush()
            chunk = os.read(0, _CHUNK)


def _pass_on(pipe: IO[bytes], marker: str, before: bytearray, target: int) -> bool:
    """What follows the marker's line. Returns whether that came."""
    with open(pipe.fileno(), "rb", buffering=0, closefd=False) as unbuffered, pipe:
        while (line := unbuffered.readline()) != f"{marker}\n".encode():
            before += line
            if not line:
                return False
        with suppress(BrokenPipeError):  # as after `| head`; closing ours passes that on
            while chunk := unbuffered.read(_CHUNK):
                while chunk:
                    chunk = chunk[os.write(target, chunk) :]
    return True
