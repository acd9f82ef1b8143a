"""A lab with a laptop in front of it."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import yaml

from benchmarks.deploying import PROGRAM
from tests.lab import HostSpec, Lab
from tfherd._base.paths import cache_dir


class Rig:
    def __init__(self, folder: Path, lab: Lab) -> None:
        self.folder, self.lab = folder, lab
        self.names = [host.name for host in lab.hosts]
        # As users have it, whatever this shell says.
        self._environment = {
            k: v for k, v in os.environ.items() if not k.startswith("PYTHON")
        } | lab.environment
        shutil.copytree(Path(__file__).with_name("code"), folder / "code")

    def set_up(
        self, ps: Sequence[str], workers: Sequence[str], variables: object = None, **job: object
    ) -> None:
        groups = {"ps": {"hosts": dict.fromkeys(ps)}, "workers": {"hosts": dict.fromkeys(workers)}}
        inventory = {**groups, "all": {"vars": variables}}
        (self.folder / "hosts.yml").write_text(yaml.safe_dump(inventory, sort_keys=False))
        (self.folder / "job.yml").write_text(yaml.safe_dump({"name": "bench", "restarts": 0, **job}))

    def give_a_core_each(self) -> None:
        """To the first hosts, with all that they run from now on."""
        for host, core in zip(self.lab.hosts, sorted(os.sched_getaffinity(0)), strict=False):
            pids = [host.init_pid or 0]
            for pid in pids:
                os.sched_setaffinity(pid, {core})
                pids += map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())

    def start(self, command: str) -> subprocess.Popen[bytes]:
        argv = self.lab.command(["sh", "-c", command])
        with (self.folder / "output").open("w") as output:
            return subprocess.Popen(
                argv, cwd=self.folder, env=self._environment, stdout=output, stderr=output
            )

    def finish(self, process: subprocess.Popen[bytes]) -> None:
        if process.wait():
            raise RuntimeError((self.folder / "output").read_text())

    def seconds(self, command: str, until: Callable[[], bool] | None = None) -> float:
        """Until it ends, or until the condition holds."""
        began, process = time.monotonic(), self.start(command)
        while until and not until() and not process.poll():
            time.sleep(0.02)
        reached = time.monotonic()
        self.finish(process)
        return (reached if until else time.monotonic()) - began

    def on_host(self, host: str, name: str) -> str:
        try:
            return (self.lab[host].disk / name).read_text()
        except FileNotFoundError:
            return ""

    def change_a_line(self) -> str:
        """Returns what the code now prints."""
        word = f"change-{time.time_ns()}"
        (self.folder / "code/task.sh").write_text(f"echo {word}\n")
        return word

    def wait_until_idle(self) -> None:
        while any(host.processes() for host in self.lab.hosts):
            time.sleep(0.1)

    def empty_the_hosts(self) -> None:
        self.wait_until_idle()
        for host in self.lab.hosts:
            shutil.rmtree(host.disk / ".tfherd", ignore_errors=True)
        os.sync()


def tfherd(command: str, options: str = "") -> str:
    return f"exec '{PROGRAM}' {command} job.yml -i hosts.yml {options}"


def in_parallel(hosts: Sequence[str], command: str) -> str:
    """A shell script that runs `command` for each $host at once, and fails if any does."""
    return (
        f'for host in {" ".join(hosts)}; do (set -e; {command}) & started="$started $!"; done; '
        'for each in $started; do wait "$each" || exit; done'
    )


@contextmanager
def rig(hosts: int, share_a_home: bool = False) -> Iterator[Rig]:
    specs = [
        HostSpec(f"node{n}", shares_home_with="node0" if share_a_home and n else None) for n in range(hosts)
    ]
    with (
        tempfile.TemporaryDirectory(prefix="bench-", dir=cache_dir()) as folder,
        Lab(Path(folder, "lab"), specs) as lab,
    ):
        yield Rig(Path(folder, "laptop"), lab)
