"""What launcher/scripts/overview.sh found on a host: all runs, or all GPUs."""

import re
from collections import defaultdict
from dataclasses import dataclass, field

from _tfherd_shared import nvidia
from _tfherd_shared.claims import TRIAL, Claims
from _tfherd_shared.sections import sections

_SHIPPED = ("code", "data", "weights")


@dataclass(frozen=True)
class Live:
    """A `live` file whose process runs."""

    run: str
    host: str  # by the name that it had at the deploy; empty for a one-off task
    launch: str
    claims: Claims
    is_trial: bool


@dataclass
class Folder:
    """One of runs/."""

    paths: set[str] = field(default_factory=set)  # of those that the script looks for
    documents: dict[str, str] = field(default_factory=dict)  # those that could be read, by path
    own_bytes: int | None = None  # without what was shipped, and a script's copy of the data

    def within(self, *folders: str) -> list[str]:
        return sorted(path.partition("/")[2] for path in self.paths if path.rpartition("/")[0] in folders)

    @property
    def versions(self) -> list[str]:
        return self.within(*_SHIPPED)


@dataclass(frozen=True)
class Runs:
    folders: dict[str, Folder]
    lives: list[Live]
    inode: str  # of runs/, on which hosts that share a home agree
    sizes: dict[str, int]  # of the shipped versions that were measured


@dataclass(frozen=True)
class Process:
    pid: int
    program: str
    user: str | None  # None where /proc does not show it
    is_mine: bool


@dataclass(frozen=True)
class Cards:
    gpus: list[tuple[nvidia.Gpu, list[Process]]]
    error: str
    lives: list[Live]
    address: str  # at which SSH reached the host


def runs(output: str) -> Runs:
    found = sections(output)
    folders: dict[str, Folder] = defaultdict(Folder)
    for path in filter(None, found.get("paths", "").split("\n")):
        name, _, inner = path.partition("/")
        folders[name].paths.add(inner)
    for attempt in ("documents1", "documents2"):
        parts = re.split(r"^==> (\S+?)/(\S+) <==$", found.get(attempt, ""), flags=re.MULTILINE)
        for name, inner, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
            if name in folders and text.strip():
                folders[name].documents[inner] = text
    sizes = {}
    for kibibytes, path in re.findall(r"^(\d+)\t(\S+)$", found.get("sizes", ""), re.MULTILINE):
        if path in folders:
            folders[path].own_bytes = 1024 * int(kibibytes)
        else:
            sizes[path.rpartition("/")[2]] = 1024 * int(kibibytes)
    lives = _lives(f"{found.get('lives', '')}\n{found.get('later_lives', '')}")
    return Runs(dict(folders), lives, found.get("inode", ""), sizes)


def cards(output: str) -> Cards:
    found = sections(output)
    table, listed = found.get("gpus", ""), found["gpu_processes"]
    owners = {
        int(pid): (uid if login == "UNKNOWN" else login, uid == found["me"])
        for pid, uid, login in re.findall(r"^/proc/(\d+) (\d+) (.*)", found["owners"], re.MULTILINE)
    }
    programs = dict(re.findall(r"^[^,]*, *(\d+),[^,]*, *(.*)", listed, re.MULTILINE))

    def processes(gpu: nvidia.Gpu) -> list[Process]:
        return [
            Process(pid, programs.get(str(pid), ""), *owners.get(pid, (None, False)))
            for pid in nvidia.users(gpu, listed)
        ]

    gpus = nvidia.parse(table, found.get("computing", ""), found.get("gpu_modes", ""))
    error = found.get("gpu_error") or nvidia.lost(table)
    return Cards(
        [(gpu, processes(gpu)) for gpu in gpus],
        "" if nvidia.NO_GPU in error else error,
        _lives(found.get("lives", "")),
        "".join(found["ssh_connection"].split()[2:3]),
    )


def _lives(text: str) -> list[Live]:
    rows = re.findall(r"^([^/\s]+)/(?:hosts/(\S+)|errands/\S+)/live (\S+)(.*)", text, re.MULTILINE)
    return [
        Live(run, host, launch, Claims.parse(words), TRIAL in words.split())
        for run, host, launch, words in dict.fromkeys(rows)
    ]
