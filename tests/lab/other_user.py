"""A second user of a lab host, or of the laptop. Only root can be one: a user namespace has a single uid."""

import ctypes
import os
import socket
import subprocess
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tests.lab.init import system_call

UID = 60123  # a host's own user sees it as 65534, the number of every uid outside its namespace
_CLONE_NEWNET = 0x40000000
_BECOME = [f"--setuid={UID}", f"--setgid={UID}"]


@cache
def why_no_other_user() -> str:
    """Empty if there can be one. Tests skip with this reason."""
    argv = ["unshare", "--net", "nsenter", *_BECOME, "--net=/proc/self/ns/net", "true"]
    if os.geteuid() or subprocess.run(argv, capture_output=True, check=False).returncode:
        return "A second user in the lab needs root, with the right to enter namespaces."
    return ""


@dataclass(frozen=True)
class OtherUser:
    pid: int  # of any process on that machine

    def socket(self, family: int = socket.AF_INET) -> socket.socket:
        """A new TCP socket on that machine, which the kernel counts as this user's."""

        def make() -> socket.socket:
            with open(f"/proc/{self.pid}/ns/net") as namespace:
                system_call("setns", namespace.fileno(), _CLONE_NEWNET)
            ctypes.CDLL(None).setfsuid(UID)
            return socket.socket(family)

        with ThreadPoolExecutor(1) as thread:  # both changes end with the thread
            made = thread.submit(make).result()
        assert os.fstat(made.fileno()).st_uid == UID
        return made

    def run(self, script: str) -> subprocess.CompletedProcess[str]:
        """With sh, among that machine's files and processes. A failure is returned, not raised."""
        argv = self._enter("--mount", "--pid", "--uts", "--ipc", "/bin/sh", "-c", script)
        return subprocess.run(argv, env={"PATH": "/usr/bin:/bin"}, capture_output=True, text=True, timeout=60)

    def command(self, argv: Iterable[str | Path]) -> list[str]:
        """`argv`, wrapped to run as this user in that machine's network, but among the laptop's files."""
        return self._enter(*map(str, argv))

    def _enter(self, *rest: str) -> list[str]:
        return ["nsenter", f"--target={self.pid}", *_BECOME, "--net", *rest]
