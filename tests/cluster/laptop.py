"""A user's laptop in front of a lab: a working folder, and the real `tfherd` command."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import yaml

from tests.lab import Lab

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
PATIENCE = 400  # seconds; only a hang takes that long

# Scripts for jobs that need no TensorFlow.
UNTIL_RELEASED = 'echo "waiting as $*"; until [ -e "$HOME/release-$RUN" ]; do sleep 0.1; done; echo released'


@dataclass(frozen=True)
class Done:
    code: int
    out: str
    err: str

    @property
    def said(self) -> str:
        return self.out + self.err


def eventually(condition: Callable[[], object]):
    deadline = time.monotonic() + PATIENCE / 4
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return found


class Laptop:
    def __init__(self, folder: Path, lab: Lab, name: str) -> None:
        self.folder, self.lab, self.name = folder, lab, name
        self.results = folder / "runs" / name
        # Or the ARGS of `make test` would reach the make that a test runs.
        self.environment = os.environ | lab.environment | {"MAKEFLAGS": "", "ARGS": ""}
        self.program = [BIN / "tfherd"]
        self._started: list[subprocess.Popen] = []
        folder.mkdir(parents=True, exist_ok=True)

    def write(self, name: str, content: str | bytes) -> Path:
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def job(self, **keys) -> None:
        self.write("job.yml", yaml.safe_dump({"name": self.name, **keys}))

    def script_job(self, script: str, **keys) -> None:
        """A job whose tasks run a shell script, with the cluster flags as its arguments."""
        self.write("code/task.sh", script + "\n")
        env = {"RUN": self.name, "TASK": "{{ job_name }}-{{ task_index }}", "MODEL": "{{ model_dir }}"}
        self.job(**{"code": "code", "command": "sh task.sh", **keys, "env": env | keys.get("env", {})})

    def inventory(self, ps: Iterable[str], workers: Iterable[str], **variables: dict) -> None:
        """`variables` are by host."""
        groups = {"ps": dict.fromkeys(ps), "workers": dict.fromkeys(workers), "all": variables}
        self.write("hosts.yml", yaml.safe_dump({k: {"hosts": v} for k, v in groups.items()}, sort_keys=False))

    def without_tensorflow(self) -> None:
        """Spare the hosts the runtime, for a test whose tasks are shell scripts."""
        self.write("group_vars/all.yml", "tfherd_python: /bin/sh\n")

    def release(self) -> None:
        for host in self.lab.hosts:
            (host.disk / f"release-{self.name}").touch()

    def argv(self, command: str, *options: str, inventory: str = "hosts.yml") -> list:
        return [*self.program, *command.split(), "job.yml", "-i", inventory, *options]

    def tfherd(self, command: str, *options: str, code: int | None = 0, inventory: str = "hosts.yml") -> Done:
        return self.run(self.argv(command, *options, inventory=inventory), code)

    def playbook(self, name: str, *options: str, code: int = 0) -> Done:
        """By plain Ansible, which takes job.yml unless it is told otherwise."""
        return self.run(
            [BIN / "ansible-playbook", f"tfherd.cluster.{name}", "-i", "hosts.yml", *options], code
        )

    def run(self, argv: list, code: int | None = 0) -> Done:
        return self.finish(self.start(argv), code)

    def start(self, argv: list) -> subprocess.Popen:
        """In a process group of its own, as in a terminal. `output` has what it has printed so far."""
        number = len(self._started)
        with self._file(number, "out").open("w") as out, self._file(number, "err").open("w") as err:
            process = subprocess.Popen(
                self.lab.command(argv),
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )
        self._started.append(process)
        return process

    def output(self, process: subprocess.Popen, stream: str = "out") -> str:
        return self._file(self._started.index(process), stream).read_text()

    def finish(self, process: subprocess.Popen, code: int | None = 0) -> Done:
        done = Done(process.wait(PATIENCE), self.output(process), self.output(process, "err"))
        assert code is None or done.code == code, done.said
        return done

    def press_ctrl_c(self, process: subprocess.Popen, code: int = 130) -> Done:
        os.killpg(process.pid, signal.SIGINT)
        return self.finish(process, code)

    def status(self) -> dict:
        return json.loads(self.tfherd("status", "--json").out)

    def record(self) -> dict:
        return json.loads((self.results / "run.json").read_text())

    def log(self, task: str) -> str:
        return (self.results / "logs" / f"{task}.log").read_text()

    def run_folder(self, host: str) -> Path:
        return self.lab[host].disk / ".tfherd/runs" / self.name

    def on_host(self, host: str, name: str) -> str:
        """A file of the run's folder there; empty if there is none."""
        path = self.run_folder(host) / name
        return path.read_text() if path.exists() else ""

    def step_on(self, host: str) -> int:
        return json.loads(self.on_host(host, "progress.json") or "{}").get("global_step", 0)

    def count_logins(self) -> Callable[[], int]:
        """From now on. The laptop drops the connections that it shares, so any contact is a login."""
        self.environment["ANSIBLE_SSH_CONTROL_PATH_DIR"] += f"/{self.name}"
        before = sum(host.logins() for host in self.lab.hosts)
        return lambda: sum(host.logins() for host in self.lab.hosts) - before

    def leftovers(self) -> dict:
        found = {host.name: (host.processes(), host.listening_ports()) for host in self.lab.hosts}
        return {name: left for name, left in found.items() if any(left)}

    def close(self) -> None:
        for process in self._started:
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
                process.wait()

    def _file(self, number: int, stream: str) -> Path:
        # Beside the folder, which some tests ship as code.
        return self.folder.with_name(f"{self.folder.name}.{number}.{stream}")
