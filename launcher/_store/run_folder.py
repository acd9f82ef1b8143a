"""A run's folder on a host. docs/formats.md describes it; tfherd/_hosts/layout.py is the laptop's view."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from _tfherd_shared.records import Document, HostPlan, Launch, Progress

_SPARE_BYTES = 32_000


@dataclass(frozen=True)
class RunFolder:
    root: Path
    host: str  # hosts that share a home share `root`, and each has its own folder in it

    @property
    def own(self) -> Path:
        return self.root / "hosts" / self.host

    @property
    def staged(self) -> Path:
        return self.own / "staged"

    @property
    def frozen(self) -> Path:
        return self.own / "frozen"

    @property
    def live(self) -> Path:
        return self.own / "live"

    @property
    def record(self) -> Path:
        return self.root / "run.json"

    @property
    def progress(self) -> Path:
        return self.root / "progress.json"

    @property
    def stop_request(self) -> Path:
        return self.root / "stop"

    def why_lost(self) -> str:
        """Empty unless the launch's files are gone. A disk that fails in another way may recover."""
        try:
            self.frozen.stat()
        except OSError as error:
            if isinstance(error, FileNotFoundError):
                return f"{self.host} has lost the run's folder (was its disk wiped?)"
        return ""

    def plan(self, folder: Path | None = None) -> HostPlan:
        return cast(HostPlan, read_json((folder or self.frozen) / "plan.json"))

    def read_progress(self) -> Progress:
        try:
            return cast(Progress, read_json(self.progress))
        except ValueError:  # a power cut can leave it empty
            return {}

    def read_warnings(self) -> list[str]:
        """What the shim has had to tell a script's chief in this launch."""
        path = self.frozen / "warnings"
        return list(dict.fromkeys(path.read_text(errors="replace").splitlines())) if path.exists() else []

    def launch(self) -> Launch:
        return cast(Launch, read_json(self.frozen / "launch.json"))

    def status_file(self, task: str) -> Path:
        return self.frozen / f"{task}.status"


def read_json(path: Path) -> Document:
    """The document at `path`, or an empty one if there is no such file."""
    try:
        document: Document = json.loads(_read(path))
    except FileNotFoundError:
        return {}
    return document


def _read(path: Path) -> bytes:
    """As `show_file` in scripts/common.sh, which tells why it tries again."""
    for _ in range(4):
        with suppress(OSError):
            return path.read_bytes()
    return path.read_bytes()


def reserve(path: Path) -> None:
    """Take the room for a last version of this file now, so that even a full disk can be told of."""
    path.with_suffix(".reserve").write_bytes(b" " * (2 * path.stat().st_size + _SPARE_BYTES))


def write_into_reserve(path: Path, document: Mapping[str, object]) -> None:
    with path.with_suffix(".reserve").open("r+") as file:
        file.write(json.dumps(document, indent=2) + "\n")
        file.truncate()
    path.with_suffix(".reserve").replace(path)
