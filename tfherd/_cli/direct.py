"""The steps of playbooks/status.yml and fetch.yml in this process, for an inventory that is remembered."""

import shlex
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfherd._context.state import Notebook
from tfherd._context.step import HostStep, Step
from tfherd._steps import doctor, preflight, watch
from tfherd._transport.link import MARKER, in_any_shell

_THREADS = 32
_DEFAULTS = {"run_tags": ["all"], "skip_tags": [], "restart": False, "fresh": False, "json": False}


@dataclass(frozen=True)
class _Piped:
    """A Connection that is nothing but its pipe."""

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


def run(purpose: str, given: Mapping[str, Any], pipes: Mapping[str, list[str]]) -> None:
    with tempfile.TemporaryDirectory(prefix="tfherd-") as scratch, ThreadPoolExecutor(_THREADS) as pool:
        arguments = {**_DEFAULTS, **given, "purpose": purpose}
        step = Step(Notebook(Path(scratch, "notebook")), arguments, False, False, list(pipes))
        common = vars(step).copy()

        def on_hosts(function: Callable[[HostStep], object]) -> None:
            steps = [HostStep(**common, host=host, connection=_Piped(argv)) for host, argv in pipes.items()]
            list(pool.map(function, steps))

        preflight.read(step)
        on_hosts(preflight.probe)
        doctor.examine(step)
        doctor.judge(step)
        if purpose == "status":
            watch.show_status(step)
            return
        from tfherd._steps import collect  # here, so that status starts sooner

        collect.prepare(step)
        on_hosts(collect.fetch)
        collect.conclude(step)
