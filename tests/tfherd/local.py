"""A real Link to this machine, through `sh`."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from tfherd._transport.link import Link


class LocalConnection:
    """Like paramiko's, it has no pipe."""

    takes_input = True

    def __init__(self, **env: str) -> None:
        self.env = env or None
        self.fetched: list[int] = []
        self.before_fetch: Callable[[], object] = lambda: None

    def execute(self, command, stdin):
        done = subprocess.run(["/bin/sh", "-c", command], input=stdin, capture_output=True, env=self.env)
        return done.returncode, done.stdout, done.stderr

    def put(self, source, destination):
        shutil.copyfile(source, destination)

    def fetch(self, source, destination):
        self.before_fetch()
        shutil.copyfile(source, destination)
        self.fetched.append(destination.stat().st_size)

    def pipe(self):
        return None


def link(home: Path, connection: LocalConnection | None = None) -> Link:
    """For the run `digits` on host `a`. The tests' own Python stands in for the tools layer."""
    folders = {"home": str(home), "run": f"{home}/runs/digits", "tools": sys.prefix}
    return Link("a", connection or LocalConnection(), **folders)
