"""One host, as a test sees it. Only `run` uses its network, so looking at a host does not disturb it."""

import os
import shlex
import signal
import subprocess
import time
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from tests.lab import cron
from tests.lab.capture import Capture, capturing
from tests.lab.errors import LabError
from tests.lab.other_user import OtherUser
from tests.lab.spec import HostSpec

if TYPE_CHECKING:
    from tests.lab.lab import Lab

_LISTEN = "0A"


@dataclass(eq=False)
class Host:
    lab: "Lab" = field(repr=False)
    spec: HostSpec
    address: str
    folder: Path
    home: str  # as the host sees it
    disk: Path  # the same folder, as the laptop sees it
    init_pid: int | None = None  # as the laptop sees it; None while the host is off

    @property
    def name(self) -> str:
        return self.spec.name

    @property
    def user(self) -> str:
        return self.spec.user

    @property
    def port(self) -> int:
        return self.spec.port

    @property
    def bin(self) -> Path:
        """The folder that is first on the host's PATH."""
        return self.folder / "bin"

    @property
    def root(self) -> Path:
        """Its whole file system, while it is on."""
        return self._proc() / "root"

    @property
    def other_user(self) -> OtherUser:
        """Until the host is switched off. Ask `why_no_other_user` first."""
        return OtherUser(int(self._proc().name))

    def capture(self) -> AbstractContextManager[Capture]:
        """What passes its cable during a `with` block. Wireshark can read link.pcap in its folder."""
        return capturing(int(self._proc().name), self.folder / "link.pcap")

    def add_program(self, name: str, script: str) -> None:
        (self.bin / name).write_text(script)
        (self.bin / name).chmod(0o755)

    def run(self, script: str, timeout: float = 300) -> subprocess.CompletedProcess[str]:
        """Run `script` with sh, over SSH. A failure is returned, not raised."""
        ssh = [str(self.lab.bin / "ssh"), "-n", "-o", "BatchMode=yes", "-o", "ConnectTimeout=10", self.name]
        argv = self.lab.command([*ssh, f"exec /bin/sh -c {shlex.quote(script)}"])
        return subprocess.run(argv, capture_output=True, text=True, timeout=timeout)

    def processes(self) -> dict[int, str]:
        """Command lines by the host's own pids, without init, sshd, cron and zombies."""
        if self.init_pid is None:
            return {}
        found = {}
        for process in (self._proc() / "root/proc").iterdir():
            if process.name.isdigit() and process.name != "1":
                with suppress(FileNotFoundError, ProcessLookupError):  # it has just ended
                    words = (process / "cmdline").read_bytes().rstrip(b"\0")
                    if words and not (process / "comm").read_bytes().startswith(b"sshd"):
                        found[int(process.name)] = words.replace(b"\0", b" ").decode(errors="replace")
        return {pid: command for pid, command in found.items() if command != cron.DAEMON}

    def crontab(self) -> str:
        """As `crontab -l` would print it."""
        spooled = self.folder / "var/spool/cron/crontabs" / self.user
        return spooled.read_bytes().decode().split("\n", 3)[3] if spooled.exists() else ""

    def mail(self) -> str:
        """What cron has sent to its user."""
        box = self.folder / "var/mail"
        return box.read_text() if box.exists() else ""

    def kill(self, pid: int, number: int = signal.SIGKILL) -> None:
        """At once, by the host's own pid."""
        handle = os.open(self._proc() / "root/proc" / str(pid), os.O_DIRECTORY)
        try:
            signal.pidfd_send_signal(handle, number)
        finally:
            os.close(handle)

    def listening_ports(self) -> set[int]:
        """TCP ports, without sshd's."""
        if self.init_pid is None:
            return set()
        tables = [table for name in ("tcp", "tcp6") if (table := self._proc() / "net" / name).exists()]
        rows = [line.split() for table in tables for line in table.read_text().splitlines()]
        return {int(row[1].rpartition(":")[2], 16) for row in rows if row[3] == _LISTEN} - {self.port}

    def logins(self) -> int:
        return (self.folder / "log").read_text().count("Accepted ")

    def bytes_received(self) -> int:
        """Since the last boot."""
        return self._counter("rx_bytes")

    def bytes_sent(self) -> int:
        """Since the last boot."""
        return self._counter("tx_bytes")

    def power_off(self) -> None:
        """As in a power cut, open connections fall silent rather than close."""
        if self.init_pid is not None:
            self.lab.control.switch(off=[self.folder])
            self.init_pid = None

    def shut_down(self, patience: float = 10) -> None:
        """In order: TERM to every process at once, and the power goes when they have ended."""
        for pid in self.processes():
            with suppress(FileNotFoundError, ProcessLookupError):
                self.kill(pid, signal.SIGTERM)
        deadline = time.monotonic() + patience
        while self.processes() and time.monotonic() < deadline:
            time.sleep(0.05)
        self.power_off()

    def set_cable(self, up: bool) -> None:
        """With the cable out, its packets vanish and nobody is told."""
        self.lab.control.network("set_cable", self.address, up)

    def limit_link(self, megabits: float) -> None:
        self.lab.control.network("limit_host", self.address, self.init_pid, megabits)

    def power_on(self) -> None:
        if self.init_pid is None:
            self.init_pid = self.lab.control.switch(on=[self.folder])[self.folder]

    def _counter(self, name: str) -> int:
        return int((self._proc() / "root/sys/class/net/eth0/statistics" / name).read_text())

    def _proc(self) -> Path:
        if self.init_pid is None:
            raise LabError(f"{self.name} is off. Call power_on() first.")
        return Path("/proc", str(self.init_pid))
