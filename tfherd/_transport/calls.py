"""Call the functions of launcher/_store/ on a host. They travel as text, so it needs only a tools layer."""

import json
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

from tfherd._base.errors import UserError
from tfherd._base.paths import COLLECTION, SHARED
from tfherd._transport.link import MARKER, CommandFailed, Link, source_of
from tfherd._transport.streams import Stream

_SERVE = 'exec "$tools/bin/python3" -ISc "$program" "$run"'
_SECONDS_BETWEEN_SIGNS_OF_LIFE = 2
_NEVER_CALLED = ("placed", "serve", "start", "work", "work_folder")  # so they need not travel
_SHARED = ("__init__", "checkpoints", "claims", "content", "files", "locks", "records", "spares")


class NoTools(UserError):
    """The Python of the tools layer is missing, or does not work."""


class Calls:
    """All go to one process, which keeps any lock that it takes, if the connection can be held open."""

    def __init__(self, link: Link, before: str, variables: dict[str, str]) -> None:
        self._link, self._body = link, f"{before}\n{_SERVE}"
        self._variables = {"program": source_of("_store/serve.py"), **variables}
        self._unsent = b""
        self._sending, self._ended = threading.Lock(), threading.Event()
        self._stream: Stream | None = link.open(self._body, **self._variables)
        if self._stream:
            self._send(_sources())
            threading.Thread(target=self._show_life, daemon=True).start()
            if f"{MARKER}\n".encode() not in self._stream.lines:  # which passes over all up to it
                code, said = self._finish()
                link.answer(code, b"", said)

    def __call__(self, function: str, **arguments: object) -> Any:
        self.send(function, b"", **arguments)
        return self.answer()

    def send(self, function: str, encoded: bytes = b"", **arguments: object) -> None:
        """`encoded` are further arguments, as in `, "name": value`, which need not be read here."""
        call = b'["%s", %s%s}]\n' % (function.encode(), json.dumps(arguments).encode()[:-1], encoded)
        self._unsent = b"" if self._stream else call
        self._send(call)

    def answer(self) -> Any:
        try:
            answer = json.loads(self._read())
        except CommandFailed as error:
            if error.cure:
                raise
            raise NoTools(
                f"{error}\nIf its tools layer is damaged, `tfherd role runtime` repairs it."
            ) from None
        if "error" in answer:
            raise CommandFailed(self._link.host, 1, answer["error"])
        return answer["returned"]

    def _read(self) -> bytes | str:
        if not self._stream:
            return self._link.tell(_sources() + self._unsent, self._body, **self._variables)
        if (line := next(self._stream.lines, b"")).endswith(b"\n"):
            return line
        code, said = self._finish()
        return self._link.answer(code or 1, f"{MARKER}\n".encode(), said)

    def _send(self, content: bytes) -> None:
        with self._sending, suppress(OSError, ValueError):  # its own error says why it has ended
            if self._stream:
                self._stream.send(content)

    def _show_life(self) -> None:
        while not self._ended.wait(_SECONDS_BETWEEN_SIGNS_OF_LIFE):
            self._send(b"\n")

    def _finish(self) -> tuple[int, bytes]:
        if not self._stream or self._ended.is_set():
            return 0, b""
        self._ended.set()
        with self._sending:
            return self._stream.finish()


@contextmanager
def to(link: Link, before: str = "", **variables: str) -> Iterator[Calls]:
    """`before` is a script that runs first, and prints nothing."""
    calls = Calls(link, before, variables)
    try:
        yield calls
    finally:
        calls._finish()


@cache
def _sources() -> bytes:
    packages = {
        "launcher._store": [
            file for file in COLLECTION.glob("launcher/_store/*.py") if file.stem not in _NEVER_CALLED
        ],
        SHARED.name: [SHARED / f"{name}.py" for name in _SHARED],
    }
    sources = {
        f"{package}.{file.stem}".removesuffix(".__init__"): file.read_text()
        for package, files in packages.items()
        for file in files
    }
    return json.dumps({"launcher": "", **sources}).encode() + b"\n"
