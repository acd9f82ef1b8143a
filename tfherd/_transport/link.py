"""Run shell scripts on a host that may have no Python, over the connection that Ansible resolved."""

import itertools
import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar

from _tfherd_shared import old_imports
from tfherd._base.errors import UserError, last_lines
from tfherd._base.paths import COLLECTION
from tfherd._base.wording import printable
from tfherd._hosts.problems import Problem
from tfherd._transport import master_pipe, streams
from tfherd._transport.become_pipe import HEADER

# What a login shell prints before these lines is its own. The second goes to standard error.
MARKER = "tfherd-begins"
_ERRORS_MARKER = "tfherd-errors"
_SH = "exec /bin/sh -c"  # by exec, so that no trap of the login's prints after us
_PLAIN = "set +aefuvx; unset -f command read; unset IFS"
# Any login shell can start this. The script then comes on standard input, out of the process list.
READ_SCRIPT = (
    f"{_SH} '{_PLAIN}; while read -r word size; do case $word in {HEADER}) "
    'eval "$(PATH=/usr/bin:/bin:$PATH; command dd ${size:+bs=1 count=$size} 2>/dev/null)"; exit;; '
    "esac; done'"
)
# Start-up files may take a line as the answer to a question, or exec another shell, which then obeys one.
_SPARE_LINES = f"{READ_SCRIPT}\n" * 3
_FEED_LINES = """owner=$1; shift
{ { cat "$0"; while [ -e "$0" ] && kill -0 "$owner" && ! grep -qs ') Z' "/proc/$owner/stat"; do
    echo; sleep 0.25
done; } | "$@"; : >"$0.ended"; } &"""
_SSH_FAILED = 255
_CHUNK = 1 << 20
_T = TypeVar("_T")

_CHANGED_KEY = "Its host key has changed. If you know why, update your known_hosts file."
_UNKNOWN_KEY = "Its host key is unknown. Log in once with ssh, and check and accept the key."
_NOT_LET_IN = "Check ansible_user, and your key (ssh-copy-id installs one) or password (`-- --ask-pass`)."
_UNKNOWN_NAME = "Check its name, or set ansible_host."
_CURES = {
    master_pipe.SILENT: "Close it with `ssh -O exit`, and open it again.",
    master_pipe.FULL: "Close other sessions on it: tfherd needs up to 4 of sshd's MaxSessions.",
    "IDENTIFICATION HAS CHANGED": _CHANGED_KEY,
    "Host key verification failed": _UNKNOWN_KEY,
    "add this host's fingerprint": _UNKNOWN_KEY,
    "authenticity of host": _UNKNOWN_KEY,
    "Permission denied": _NOT_LET_IN,
    "uthenticat": _NOT_LET_IN,
    "Could not resolve": _UNKNOWN_NAME,
}
_ONLY_WITH_A_TERMINAL = (
    "In that file (~/.bashrc, ~/.zshenv or ~/.cshrc), run such lines only in interactive shells: in "
    "~/.bashrc, put `case $- in *i*) ;; *) return ;; esac` above them."
)


class _CannotConnect(ConnectionError):
    """From a connection that knows the cure."""

    def __init__(self, cause: str, cure: str) -> None:
        self.cure = cure
        super().__init__(cause)


class Unreachable(UserError):
    def __init__(self, host: str, said: str, cure: str = "") -> None:
        said = _ours(said)
        cures = (cure for sign, cure in _CURES.items() if sign in said)
        cause = re.sub(r".*(to the host via ssh|reached over ssh):\s*", "", last_lines(said, 1)).rstrip(". ")
        self.problem = Problem(
            host,
            "ssh",
            f"SSH cannot connect ({printable(cause) or 'the connection was lost'})",
            cure or next(cures, "Check that ssh reaches it."),
        )
        super().__init__(str(self.problem))


class _LoginInTheWay(Unreachable):
    def __init__(self, host: str, cause: str) -> None:
        self.problem = Problem(host, "ssh", cause, _ONLY_WITH_A_TERMINAL)
        UserError.__init__(self, str(self.problem))


class CommandFailed(UserError):
    def __init__(self, host: str, code: int, said: str) -> None:
        self.code, self.cause = code, last_lines(said, 4) or f"a command failed ({code})"
        self.cure = cure_for(said).strip()
        super().__init__(f"{host}: {self.cause}{cure_for(said)}")


class Connection(Protocol):
    """Each method may raise ConnectionError."""

    @property
    def takes_input(self) -> bool: ...

    def execute(self, command: str, stdin: bytes | None) -> tuple[int, bytes, bytes]: ...

    def put(self, source: Path, destination: str) -> None: ...

    def fetch(self, source: str, destination: Path) -> None: ...

    def pipe(self) -> list[str] | None:
        """A program that runs its last argument on the host, joined to our streams; None if there is none."""


def script(name: str) -> str:
    return source_of(f"scripts/{name}")


def source_of(program: str) -> str:
    """`program` is a path in launcher/, or the name of a file in its _standalone/."""
    path = COLLECTION / "launcher" / (program if "/" in program else f"_standalone/{program}")
    new, renamed = (program, {}) if path.exists() else old_imports.of_program(program)
    if new == program:
        return path.read_text()
    assignments = "".join(f"{name}=${old}\n" for old, name in renamed.items() if new.endswith(".sh"))
    return assignments + source_of(new)


class Link:
    """Scripts get `variables`, and the functions of launcher/scripts/common.sh."""

    def __init__(self, host: str, connection: Connection, **variables: str) -> None:
        self.host = host
        self.variables = {"host": host, **variables}
        self.environment: Mapping[str, str] = {}  # exported to each script
        self._connection = connection

    def pipe(self) -> list[str] | None:
        return self._connected(self._connection.pipe)

    def run(self, body: str, **variables: str) -> str:
        text = self._script(f"{{\n{body}\n}} </dev/null", variables)
        if self._connection.takes_input:
            return self._execute(READ_SCRIPT, _framed(text, is_all=True))
        if self.environment and (stream := self.open(f"{{\n{body}\n}} </dev/null", **variables)):
            return self.answer(*stream.outcome())  # as an argument, a secret would be in the process list
        return self._execute(in_any_shell(text), None)

    def tell(self, content: bytes, body: str, **variables: str) -> str:
        """Run a script with a little `content` on its standard input."""
        if self._connection.takes_input:
            return self._execute(READ_SCRIPT, _framed(self._script(body, variables)) + content)
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(content)
            return self._spool(Path(file.name), body, variables)

    def ask(self, program: str, command: str, **asked: object) -> str:
        """Run one of launcher/'s stand-alone programs in `$home`, on the Python of the tools layer."""
        body = f'cd "$home"; "$tools/bin/python3" -I -c "$program" {command}'
        renamed = old_imports.of_program(program)[1]
        asked = {renamed.get(key, key): value for key, value in asked.items()}
        return self.tell(json.dumps(asked).encode(), body, program=source_of(program))

    def feed(self, source: Path, sent: Callable[[int], None], body: str, **variables: str) -> str:
        """Run a script with a file of any size on its standard input."""
        with source.open("rb") as file:
            if not (stream := self.open(body, **variables)):
                return self._spool(source, body, variables)
            while chunk := file.read(_CHUNK):
                try:
                    stream.send(chunk)
                except OSError:  # the script's own error says why
                    break
                sent(file.tell())
        return self.answer(*stream.outcome())

    def hold(self, body: str, token: Path, owner: int, **variables: str) -> str:
        """Leave a script running, fed with lines while the file `token` and the process `owner` last.

        The file TOKEN.ended appears once it has ended.
        Returns what it prints before the section `end`; nothing, on a connection that cannot be held open.
        """
        pipe, channels = self.pipe(), self._channels()
        if not (pipe or channels):
            return ""
        token.write_bytes(_framed(self._script(body, variables)))
        if channels:
            return self._until_the_end(streams.held_by_a_child(channels, READ_SCRIPT, token, owner), bytes)
        with tempfile.NamedTemporaryFile() as errors:
            process = subprocess.Popen(
                ["sh", "-c", _FEED_LINES, token, str(owner), *(pipe or ()), READ_SCRIPT],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
            assert process.stdout
            with process.stdout as lines:
                return self._until_the_end(lines, Path(errors.name).read_bytes)

    def _until_the_end(self, lines: Iterable[bytes], errors: Callable[[], bytes]) -> str:
        lines = iter(lines)
        if f"{MARKER}\n".encode() not in lines:  # which passes over all up to it
            raise Unreachable(self.host, errors().decode(errors="replace"))
        return b"".join(itertools.takewhile(lambda line: line != b"== end\n", lines)).decode(errors="replace")

    def fetch(self, source: str, destination: Path) -> None:
        self._connected(lambda: self._connection.fetch(source, destination))

    def open(self, body: str, **variables: str) -> streams.Stream | None:
        """Start a script that goes on reading its input. None on a connection that cannot be held open."""
        if pipe := self.pipe():
            stream = streams.of_program([*pipe, READ_SCRIPT])
        elif channels := self._channels():
            stream = streams.of_channel(self._connected(lambda: channels._channel(READ_SCRIPT)))
        else:
            return None
        with suppress(OSError):  # its own error says why
            stream.send(_framed(self._script(body, variables)))
        return stream

    def _channels(self) -> streams.HasChannels | None:
        connection = self._connection
        return (
            connection if isinstance(connection, streams.HasChannels) and connection._has_channels else None
        )

    def _spool(self, source: Path, body: str, variables: dict[str, str]) -> str:
        spool = f"{self.variables['home']}/incoming/{self.host}/spool-{os.urandom(4).hex()}"
        self.run('mkdir -p "${spool%/*}"', spool=spool)
        self._connected(lambda: self._connection.put(source, spool))
        return self.run(f'exec <"$spool"\nrm "$spool"\n{body}', spool=spool, **variables)

    def _script(self, body: str, variables: dict[str, str]) -> str:
        exports = [f"export {name}={shlex.quote(value)}\n" for name, value in self.environment.items()]
        begin = f"{{ echo; echo {_ERRORS_MARKER}; }} >&2\n"
        return "".join([*exports, script("login.sh"), begin, self.whole_script(body, variables)])

    def whole_script(self, body: str, variables: dict[str, str]) -> str:
        assignments = [f"{name}={shlex.quote(value)}" for name, value in (self.variables | variables).items()]
        return "\n".join([f"echo; echo {MARKER}", *assignments, script("common.sh"), body])

    def _execute(self, command: str, stdin: bytes | None) -> str:
        return self.answer(*self._connected(lambda: self._connection.execute(command, stdin)))

    def answer(self, code: int, out: bytes, err: bytes) -> str:
        said = err.decode(errors="replace")
        banner, marker, answer = out.decode(errors="replace").partition(f"{MARKER}\n")
        if code == _SSH_FAILED:
            raise Unreachable(self.host, said)
        if f"{_ERRORS_MARKER}\n" in banner or (f"{_ERRORS_MARKER}\n" in said and not marker):
            raise _LoginInTheWay(
                self.host, "a start-up file of its login shell redirects output, by `exec >`"
            )
        if not marker:
            last = printable(last_lines(f"{banner}\n{said}", 1))[-200:]
            raise _LoginInTheWay(
                self.host,
                f"its login shell ran no command{f' (it said: {last})' if last else ''}. "
                "A start-up file may `exit`, `exec` another program, or read all its input",
            )
        if code:
            raise CommandFailed(self.host, code, _ours(said))
        return answer

    def _connected(self, call: Callable[[], _T]) -> _T:
        try:
            return call()
        except ConnectionError as error:
            cure = error.cure if isinstance(error, _CannotConnect) else ""
            raise Unreachable(self.host, str(error), cure) from None


def in_any_shell(text: str) -> str:
    """A command that has sh run `text`. csh and fish read quotes, '!' and line breaks their own way."""
    escaped = re.sub(rb"""[^ -~]|^-|['!%\\]""", lambda byte: b"\\%03o" % byte[0][0], os.fsencode(text))
    return f"""{_SH} '{_PLAIN}; eval "$(command printf "$0")"' '{escaped.decode()}'"""


def cure_for(said: str) -> str:
    if any(sign in said for sign in ("No space left", "quota exceeded")):
        return "\nFree some space there, or set tfherd_home to a folder on a larger disk."
    if any(sign in said for sign in ("Permission denied", "Read-only file system", "Not a directory")):
        return "\nSet tfherd_home to a folder in which you may write files and run programs."
    return ""


def _ours(said: str) -> str:
    """Of standard error, without what the login's start-up files printed."""
    return re.split(rf"{_ERRORS_MARKER}$\n?", said, maxsplit=1, flags=re.MULTILINE)[-1]


def _framed(text: str, is_all: bool = False) -> bytes:
    """The input for READ_SCRIPT. It is read sooner if it `is_all` that there is."""
    encoded = os.fsencode(text)
    return f"{_SPARE_LINES}{HEADER} {'' if is_all else len(encoded)}\n".encode() + encoded
