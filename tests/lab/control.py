"""The laptop's handle on the holder process."""

import json
import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from tests.lab.errors import LabError

_CHECKOUT = Path(__file__).resolve().parents[2]
_NAMESPACES = ["--user", "--map-root-user", "--net", "--mount"]


class Control:
    def __init__(self, log: Path) -> None:
        self._unshare, self._nsenter = _find("unshare"), _find("nsenter")
        self._require_user_namespaces()
        self._log = log
        self._turn = threading.Lock()
        with log.open("w") as stderr:
            self._holder = subprocess.Popen(
                [self._unshare, *_NAMESPACES, sys.executable, "-m", "tests.lab.holder"],
                cwd=_CHECKOUT,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                text=True,
                start_new_session=True,  # Ctrl-C is for the command under test
            )
        self.pid = self._holder.pid
        self.sockets: str = self._answer()["sockets"]

    def switch(self, on: Sequence[Path] = (), off: Sequence[Path] = ()) -> dict[Path, int]:
        """Power hosts, named by their folders. Return the pid of each init that this started."""
        return {Path(folder): pid for folder, pid in self._ask(on=on, off=off).items()}

    def network(self, function: str, *arguments: object) -> None:
        """Call one of tests.lab.network's functions in the lab."""
        self._ask(network=function, arguments=arguments)

    def _ask(self, **asked: object) -> Any:
        with self._turn:
            with suppress(BrokenPipeError):  # the missing answer is reported, with the reason
                print(json.dumps(asked, default=str), file=self._holder.stdin, flush=True)
            return self._answer()

    def enter(self) -> list[str]:
        """What to put before a command so that it runs in the lab's network."""
        if self._holder.poll() is not None:
            raise LabError("The lab has ended. Use it inside its `with` block.")
        join = [self._nsenter, f"--target={self._holder.pid}", "--user", "--net", "--preserve-credentials"]
        # Joining makes us look like root, which would send ssh and Ansible to the wrong home.
        return [*join, self._unshare, f"--map-user={os.getuid()}", f"--map-group={os.getgid()}", "--"]

    def close(self) -> None:
        if self._holder.returncode is None:
            self._holder.communicate()

    def _answer(self) -> Any:
        assert self._holder.stdout
        if line := self._holder.stdout.readline():
            return json.loads(line)
        self.close()
        raise LabError(f"The lab stopped:\n{self._log.read_text()}")

    def _require_user_namespaces(self) -> None:
        trial = subprocess.run([self._unshare, *_NAMESPACES, "true"], capture_output=True, text=True)
        if trial.returncode:
            raise LabError(
                f"The lab needs user namespaces, and this machine refuses them ({trial.stderr.strip()}). "
                "With sysctl, set user.max_user_namespaces=10000 and, where they exist, "
                "kernel.unprivileged_userns_clone=1 and kernel.apparmor_restrict_unprivileged_userns=0. "
                "A container must be started with --privileged."
            )


def _find(program: str) -> str:
    if path := shutil.which(program):
        return path
    raise LabError(f"The lab needs Linux with user namespaces, and {program} on PATH. Install util-linux.")
