"""Process 1 of a host: build its root, start sshd as its user, and stay until stdin closes.

It is run as a script and imports only the standard library, so that a host boots at once.
"""

import ctypes
import json
import os
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

_LIBC = ctypes.CDLL(None, use_errno=True)
_CLONE_NEWUSER = 0x10000000
_MS_RDONLY, _MS_REMOUNT, _MS_BIND = 0x1, 0x20, 0x1000
_MNT_DETACH = 0x2
_RESTRICTIONS = os.ST_NOSUID | os.ST_NODEV | os.ST_NOEXEC  # the same bits as mount's flags


def system_call(name: str, *arguments: str | Path | int | None) -> None:
    """For the calls that Python 3.11 does not wrap."""
    encoded = [os.fsencode(value) if isinstance(value, str | Path) else value for value in arguments]
    if getattr(_LIBC, name)(*encoded) != 0:
        raise OSError(ctypes.get_errno(), f"{name}{arguments}: {os.strerror(ctypes.get_errno())}")


def _mount(kind: str, target: Path, options: str = "", flags: int = 0) -> None:
    target.mkdir(exist_ok=True)
    system_call("mount", kind, target, kind, flags, options)


def _bind(source: Path, target: Path, read_only: bool = False) -> None:
    if source.is_dir():
        target.mkdir(parents=True, exist_ok=True)
    elif not target.exists():
        target.touch()
    system_call("mount", source, target, None, _MS_BIND, None)
    if read_only:
        _make_read_only(target)


def _make_read_only(target: Path) -> None:
    # A user namespace may not drop the restrictions that a mount came with.
    kept = os.statvfs(target).f_flag & _RESTRICTIONS
    system_call("mount", None, target, None, _MS_REMOUNT | _MS_BIND | _MS_RDONLY | kept, None)


def _mount_devices(dev: Path) -> None:
    dev.mkdir()
    for name in ("null", "zero", "full", "random", "urandom", "tty"):
        _bind(Path("/dev", name), dev / name)
    _mount("tmpfs", dev / "shm")
    _mount("devpts", dev / "pts", "newinstance,ptmxmode=0666")  # Ansible runs `ssh -tt`
    (dev / "ptmx").symlink_to("pts/ptmx")
    (dev / "fd").symlink_to("/proc/self/fd")
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        (dev / name).symlink_to(f"fd/{number}")


def _mount_kernel_views(root: Path) -> None:
    _mount("sysfs", root / "sys", flags=_MS_RDONLY | _RESTRICTIONS)
    _mount("proc", root / "proc", flags=_RESTRICTIONS)
    (root / "proc/sys/net/ipv4/ip_unprivileged_port_start").write_text("22")
    # When root runs the lab, the kernel would let the host's user write to these.
    for path in (root / "proc/sys", root / "proc/sysrq-trigger"):
        if path.exists():
            _bind(path, path, read_only=True)
    # Pids repeat across hosts and boots, so tfherd tells processes apart by this as well.
    boot_id = root / "run/boot_id"
    _mount("tmpfs", boot_id.parent)
    boot_id.write_text(f"{uuid.uuid4()}\n")
    _bind(boot_id, root / "proc/sys/kernel/random/boot_id", read_only=True)


def _spoil(root: Path, home: str, mount: str | None) -> None:
    """Give the host the faults that its test asked for."""
    if mount:
        flags = {"ro": _MS_RDONLY, "noexec": os.ST_NOEXEC}.get(mount, 0)
        _mount("tmpfs", root / home.lstrip("/"), "" if flags else mount, flags)
    if (root / "etc/cpuinfo").exists():
        _bind(root / "etc/cpuinfo", root / "proc/cpuinfo")


def _enter_root(root: Path, plan: dict[str, Any]) -> None:
    read_only, writable = plan["read_only"], plan["writable"]
    _mount("tmpfs", root, "mode=755")
    for target, source in (read_only | writable).items():
        _bind(Path(source), root / target.lstrip("/"), read_only=target in read_only)
    (root / "bin").symlink_to("usr/bin")
    _mount_devices(root / "dev")
    _mount("tmpfs", root / "small", "size=200m")  # a disk for a test to fill
    _mount_kernel_views(root)
    _spoil(root, plan["home"], plan["home_mount"])
    _make_read_only(root)
    os.chdir(root)
    system_call("pivot_root", ".", ".")
    system_call("umount2", ".", _MNT_DETACH)
    os.chdir("/")


def _become(uid: int) -> None:
    """Only one uid is ours, so being someone else means giving it a new number in a nested namespace."""
    system_call("unshare", _CLONE_NEWUSER)
    for name in ("uid_map", "gid_map"):
        Path("/proc/self", name).write_text(f"{uid} 0 1")


def main(folder: Path) -> None:
    plan = json.loads((folder / "plan.json").read_text())
    outer_pid = os.readlink("/proc/self")  # this is still the laptop's /proc
    os.umask(0o022)
    socket.sethostname(plan["name"])
    _enter_root(folder / "root", plan)
    subprocess.Popen(
        plan["server"],
        env={},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        preexec_fn=lambda: _become(plan["uid"]),
    )
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel then reaps orphans for us
    print(outer_pid, flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
