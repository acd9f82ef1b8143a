"""The ports and GPUs that each run holds on this machine, as its supervisord's `live` file tells.

That names supervisord's parent, so that the claims hold while a killed supervisord is started again.
A one-off task has such a file too, which `python -m launcher._store.claims FOLDER GPU` writes for its caller.
"""

import os
import socket
import sys
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path

from _tfherd_shared import locks
from _tfherd_shared.claims import TRIAL, Claims
from _tfherd_shared.files import write_whole
from _tfherd_shared.records import PlannedTask
from launcher._store.run_folder import RunFolder

_LAST_PORT = 65535


def parent() -> int | None:
    """Of this supervisord, unless that has been killed."""
    return os.getppid() if os.environ.get("TFHERD_PARENT") == str(os.getppid()) else None


def live_line(run: RunFolder) -> str:
    return _line(parent() or os.getpid(), run.launch()["launch"], *planned(run, run.frozen).words())


def publish(run: RunFolder, launch: str, held: Claims, *more: str) -> None:
    """The file keeps its time, which tells when the launch began. A trial's tasks end with supervisord."""
    before = run.live.stat() if _read(run.live).split()[3:4] == [launch] else None
    holder = os.getpid() if TRIAL in more else parent() or os.getpid()
    write_whole(run.live, _line(holder, launch, *more, *held.words()))
    if before:
        os.utime(run.live, ns=(before.st_atime_ns, before.st_mtime_ns))


def publish_again(run: RunFolder, launch: str) -> None:
    publish(run, launch, Claims.parse(_read(run.live)))


def devices_of(tasks: list[PlannedTask]) -> Claims:
    slots = tuple(task["host"] for task in tasks if task["name"].startswith("worker") and not task["gpus"])
    return Claims(gpus=frozenset(gpu for task in tasks for gpu in task["gpus"]), slots=slots)


def live_files(runs: Path) -> list[Path]:
    return [*runs.glob("*/hosts/*/live"), *runs.glob("*/errands/*/live")]


def read(files: Iterable[Path]) -> dict[Path, Claims]:
    """Of those that are alive. A trial's claims are in its sweep's file too."""
    words = {live: _words_if_alive(live) for live in files}
    return {live: Claims.parse(" ".join(each)) for live, each in words.items() if each and TRIAL not in each}


def taken_since_planning(run: RunFolder) -> list[str]:
    """What the staged plan counts on, and another run or program has got first, or waits for."""
    from _tfherd_shared import placement  # here, since a fetch gets this file as text, and not that one

    wanted, held = planned(run, run.staged), _held(run.root.parent, but=run.root / "hosts")
    unclaimed = {gpu for wish in held.wishes for gpu in wish.gpus} | wanted.gpus
    gpus = wanted.gpus - {*placement.uncalled(unclaimed - held.gpus, held.wishes)}
    if run.plan(run.staged)["supervisors"][run.host]["shares_gpus"]:
        gpus = frozenset()
    return Claims(
        frozenset(port for port in wanted.ports if port in held.ports or _is_busy(port)), gpus
    ).words()


def free_ports(first: int, held: Collection[int], count: int) -> list[int]:
    free = (port for port in range(first, _LAST_PORT + 1) if port not in held and not _is_busy(port))
    if len(found := list(islice(free, count))) < count:
        raise OSError(f"too few ports are free from {first} on. Lower tfherd_port")
    return found


def take_gpu(one_off: Path, gpu: int, pid: int) -> bool:
    """For as long as that process lives; or not at all, if another task has got it first."""
    runs = one_off.parents[2]
    with locks.held(runs.parent / "claims.lock"):
        if gpu in _held(runs, but=one_off).gpus:
            return False
        write_whole(one_off / "live", _line(pid, "one-off", f"gpu={gpu}"))
    return True


def is_running(run: Path) -> bool:
    """On this machine."""
    return any(map(_words_if_alive, run.glob("hosts/*/live")))


def _held(runs: Path, but: Path) -> Claims:
    return sum(read(live for live in live_files(runs) if not live.is_relative_to(but)).values(), Claims())


def _line(pid: int, launch: str, *words: str) -> str:
    """That very process, even after a reboot or a reuse of its id; then its launch and claims."""
    return " ".join([*_identity(str(pid)), launch, *words]) + "\n"


def _words_if_alive(live: Path) -> list[str]:
    words = _read(live).split()
    return words if words[3:] and _identity(words[1]) == words[:3] else []


def planned(run: RunFolder, folder: Path) -> Claims:
    plan = run.plan(folder)
    tasks = [task for task in plan["tasks"] if task["host"] == run.host]
    ports = frozenset([plan["supervisors"][run.host]["port"], *(task["port"] for task in tasks)])
    return Claims(ports) + devices_of(tasks)


def _is_busy(port: int) -> bool:
    """gRPC would share a busy port without a word, so try it first."""
    try:
        socket.create_server(("", port)).close()
    except OSError:
        return True
    return False


def _identity(pid: str) -> list[str]:
    """As `alive` in scripts/common.sh reads it: boot, process id, start time."""
    stat = _read(Path("/proc", pid, "stat")).rpartition(") ")[2].split()
    boot = _read(Path("/proc/sys/kernel/random/boot_id")).strip()
    return [boot, pid, stat[19]] if stat and stat[0] != "Z" else []


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:  # gone since it was listed
        return ""


if __name__ == "__main__":
    if not take_gpu(Path(sys.argv[1]), int(sys.argv[2]), os.getppid()):
        Path(sys.argv[1], "taken").touch()
        sys.exit(1)
