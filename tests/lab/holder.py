"""The process that owns the lab's namespaces, and switches hosts on and off.

It answers each JSON line of stdin with one on stdout. When stdin closes it ends the whole lab,
so even a test run that is killed leaves nothing running.
"""

import json
import os
import select
import signal
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from tests.lab import init, network
from tests.lab.errors import LabError

_BOOT_SECONDS = 30


class Machine:
    """One boot of a host."""

    def __init__(self, folder: Path) -> None:
        self._log = folder / "log"
        self._plan = json.loads((folder / "plan.json").read_text())
        # Only that thread changes network: laptop commands enter the main thread's at any moment.
        with ThreadPoolExecutor(1) as thread:
            self._process = thread.submit(self._spawn, folder).result()
        network.plug(self._plan["address"])

    def _spawn(self, folder: Path) -> subprocess.Popen[bytes]:
        network.enter_new_host(self._plan["address"], self._plan["deaf_to"])
        unshare = ["unshare", "--mount", "--pid", "--uts", "--ipc", "--kill-child"]
        argv = [*unshare, sys.executable, "-IS", init.__file__, str(folder)]
        with self._log.open("ab") as log:
            return subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log)

    def await_sshd(self) -> int:
        """Return the pid of the host's init, once the host takes connections."""
        assert self._process.stdout
        pid = self._process.stdout.readline()
        deadline = time.monotonic() + _BOOT_SECONDS
        while pid and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((self._plan["address"], self._plan["port"]), 1):
                return int(pid)
            time.sleep(0.02)
        raise LabError(f"{self._plan['name']} did not boot. {self._log} says:\n{self._log.read_text()}")

    def cut_power(self) -> None:
        # The cable goes first: a machine that loses power does not close its connections.
        network.unplug(self._plan["address"])
        self.halt()

    def halt(self) -> None:
        self._process.communicate()  # init exits, and the kernel kills the rest


def _end_control_masters() -> None:
    """They outlive the commands that started them, and would keep the lab's network alive."""
    ours = os.readlink("/proc/self/ns/net")
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError), open(os.pidfd_open(int(process.name))) as handle:
            title = (process / "cmdline").read_bytes().rstrip(b"\0 ")
            is_master = title.startswith(b"ssh: ") and title.endswith(b" [mux]")
            if is_master and os.readlink(process / "ns/net") == ours:
                for number in (signal.SIGTERM, signal.SIGKILL):
                    signal.pidfd_send_signal(handle.fileno(), number)
                    if select.select([handle], [], [], 5)[0]:
                        break


def _switch(machines: dict[str, Machine], on: list[str], off: list[str]) -> dict[str, int]:
    for folder in off:
        machines.pop(folder).cut_power()
    for folder in on:
        machines[folder] = Machine(Path(folder))
    return {folder: machines[folder].await_sshd() for folder in on}


def main() -> None:
    machines: dict[str, Machine] = {}
    network.create_switch()
    # Not under the lab's folder or TMPDIR, because a socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="lab-", dir="/tmp") as sockets:
        try:
            print(json.dumps({"sockets": sockets}), flush=True)
            for line in sys.stdin:
                asked = json.loads(line)
                if "network" in asked:
                    answer = getattr(network, asked["network"])(*asked["arguments"])
                else:
                    answer = _switch(machines, **asked)
                print(json.dumps(answer), flush=True)
        except LabError as error:
            sys.exit(str(error))
        finally:
            _end_control_masters()
            for machine in machines.values():
                machine.halt()


if __name__ == "__main__":
    main()
