"""A connection that is nothing but a program which runs its last argument on the host."""

import shlex
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tfherd._transport.link import MARKER, in_any_shell


@dataclass(frozen=True)
class Piped:
    argv: list[str]
    takes_input: bool = True

    def execute(self, command: str, stdin: bytes | None) -> tuple[int, bytes, bytes]:
        done = subprocess.run([*self.argv, command], input=stdin or b"", capture_output=True, check=False)
        return done.returncode, done.stdout, done.stderr

    def put(self, source: Path, destination: str) -> None:
        self._copy('cat >"$1"', destination, source.read_bytes())

    def fetch(self, source: str, destination: Path) -> None:
        destination.write_bytes(self._copy('cat "$1"', source, b""))

    def pipe(self) -> list[str]:
        return self.argv

    def _copy(self, command: str, path: str, content: bytes) -> bytes:
        code, out, err = self.execute(
            in_any_shell(f"set -- {shlex.quote(path)}; echo {MARKER}; {command}"), content
        )
        if code:
            raise ConnectionError(err.decode(errors="replace"))
        return out.partition(f"{MARKER}\n".encode())[2]
