"""What is on the lab's hosts now. It is read from outside, so looking disturbs nothing."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path, PurePath

from _tfherd_shared.records import START_MARKER
from tests.lab import Host, Lab

NOTES = "/tmp"  # on a host
KEEPER = "launcher keep"  # in its command line
_CHIEFS_STEP, _OTHERS_STEP = re.compile(r"step (\d+): loss"), re.compile(r"^batch (\d+)$", re.MULTILINE)


@dataclass(frozen=True)
class Process:
    host: str
    pid: int
    command: str
    folder: str
    is_frozen: bool = field(compare=False)
    environment: dict[str, str] = field(compare=False, repr=False)

    @property
    def task(self) -> str:
        return self.environment.get("TASK", "")

    @property
    def run(self) -> str:
        """Or trial, of a task."""
        return PurePath(self.environment["MODEL"]).parent.name

    def addresses(self, job: str) -> list[str]:
        return [each for each in self.environment[job].split(",") if each]


@dataclass(frozen=True)
class Start:
    """A task's last, by its log."""

    marker: str
    steps: list[int]


def processes(lab: Lab) -> list[Process]:
    found = []
    for host in lab.hosts:
        for pid, command in sorted(host.processes().items()):
            proc = host.root / "proc" / str(pid)
            with suppress(OSError):  # it has just ended
                pairs = (each.partition("=") for each in read(proc / "environ").split("\0"))
                is_frozen = (proc / "stat").read_text().rpartition(") ")[2].startswith("T")
                folder = os.readlink(proc / "cwd")
                found.append(Process(host.name, pid, command, folder, is_frozen, {k: v for k, _, v in pairs}))
    return found


def tasks(among: list[Process]) -> list[Process]:
    """Without their children."""
    return list({(each.host, each.run, each.task): each for each in among[::-1] if each.task}.values())[::-1]


def run_folder(host: Host, name: str) -> Path:
    folder = host.disk / ".tfherd/runs" / name
    return host.root / os.readlink(folder).lstrip("/") if folder.is_symlink() else folder


def notes(host: Host) -> Path:
    return host.folder / NOTES.lstrip("/")


def journal(lab: Lab) -> list[dict]:
    """Of the script without TensorFlow."""
    return [
        json.loads(line) | {"host": host.name}
        for host in lab.hosts
        for line in read(notes(host) / "journal").split("\n")[:-1]
    ]


def record(keeper: Host, name: str) -> dict:
    folder = run_folder(keeper, name)
    return json.loads(read(folder / ".tfherd/keeper.json") or read(folder / "run.json") or "{}")


def last_start(lab: Lab, task: Process) -> Start:
    log = read(run_folder(lab[task.host], task.run) / "logs" / f"{task.task}.log")
    marker, _, rest = log.rpartition(START_MARKER)[2].partition("\n")
    pattern = _CHIEFS_STEP if task.task == "worker-0" else _OTHERS_STEP
    return Start(marker, [int(step) for step in pattern.findall(rest)])


def saved_step(model: Path) -> int:
    """Of the newest checkpoint. Both kinds of script give it its name only once it is whole."""
    listed = re.findall(r'^model_checkpoint_path: ".*-(\d+)"', read(model / "checkpoint"), re.MULTILINE)
    with suppress(OSError):
        listed += [path.stem.removeprefix("ckpt-") for path in model.glob("ckpt-*.bin")]
    return max(map(int, listed), default=0)


def read(path: Path) -> str:
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""
