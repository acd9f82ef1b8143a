"""The `tfherd` command, as the benchmarks run it."""

import json
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

JOBS = Path(__file__).parents[1] / "jobs"
PROGRAM = Path(sys.executable).with_name("tfherd")


def tfherd(*arguments: object) -> None:
    """Its output goes to standard error, which leaves standard output to the figures."""
    if code := subprocess.run([PROGRAM, *map(str, arguments)], stdout=sys.stderr, check=False).returncode:
        sys.exit(code)


@dataclass(frozen=True)
class Run:
    """One of the example jobs, with changes."""

    name: str
    job: str
    inventory: Path
    data: Path | None
    args: Mapping[str, object]

    @property
    def results(self) -> Path:
        return Path("runs", self.name)

    def words(self, command: str, *options: str) -> list[str]:
        settings = {"name": self.name, **({"data": self.data} if self.data else {})}
        settings |= {f"args.{flag}": value for flag, value in self.args.items()}
        job = [str(JOBS / f"{self.job}.yml"), "-i", str(self.inventory)]
        return [command, *job, *(f"--set={key}={value}" for key, value in settings.items()), *options]

    def do(self, command: str, *options: str) -> None:
        tfherd(*self.words(command, *options))

    def read(self, name: str) -> Any:
        return json.loads((self.results / name).read_bytes())
