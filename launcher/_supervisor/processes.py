"""A task's processes, known by a mark in their environment, which outlasts setsid and a lost parent."""

import ctypes
import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_LIBC, _PR_SET_PDEATHSIG = ctypes.CDLL(None), 1


def mark(launch: str, task: str) -> bytes:
    """As templates/supervisord.conf.j2 sets it, and scripts/end_supervisors.sh looks for it."""
    return f"TFHERD_TASK={launch}/{task}\0".encode()


def kill(marked: bytes) -> None:
    for process in _having(marked):
        with suppress(OSError):
            os.kill(int(process.name), signal.SIGKILL)


def is_frozen(marked: bytes) -> bool:
    return any(is_stopped(int(process.name), b"Tt") for process in _having(marked))


def is_stopped(pid: int, states: bytes = b"T") -> bool:
    with suppress(OSError, IndexError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][0] in states
    return False


def signal_when_orphaned(number: int) -> None:
    _LIBC.prctl(_PR_SET_PDEATHSIG, number)


def is_a_strangers(pid: int, marked: bytes, leaders: list[int]) -> bool:
    """It runs here, and neither has that mark nor is in one of those process groups."""
    try:
        return os.getpgid(pid) not in leaders and marked not in Path(f"/proc/{pid}/environ").read_bytes()
    except OSError as error:
        return isinstance(error, PermissionError)


def has_opened_a_gpu(marked: bytes) -> bool:
    for process in _having(marked):
        for handle in process.glob("fd/*"):
            with suppress(OSError):
                if os.readlink(handle).startswith("/dev/nvidia"):
                    return True
    return False


def _having(marked: bytes) -> Iterator[Path]:
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):  # another user's, or gone
            if marked in Path("/proc", name, "environ").read_bytes():
                yield Path("/proc", name)
