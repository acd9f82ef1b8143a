"""Processes that begin with TensorFlow imported, which would be half of what most of them cost."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

_SCRIPT = Path(__file__).parents[1] / "scripts/fork_server.py"


class ForkServer:
    """It ends with its standard input, so with this process, and takes its forks along."""

    def __init__(self, python: Path, env: Mapping[str, str]) -> None:
        # TensorFlow reads its log level once. This is the trainer's where there is no GPU.
        env = {**env, "TF_CPP_MIN_LOG_LEVEL": "3", "OPENBLAS_NUM_THREADS": "1"}
        argv = [python, "-W", "ignore::FutureWarning", _SCRIPT]
        self._process = subprocess.Popen(
            argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )

    def start(
        self, argv: Sequence[object], cwd: Path, env: Mapping[str, str], out: Path, err: Path
    ) -> "Fork":
        """`argv` is a script or `-m` and a module, with its arguments."""
        for path in (out, err):
            path.write_text("")
        return Fork(self, self.ask(argv=argv, cwd=cwd, env=env, out=out, err=err))

    def ask(self, **request: object):
        print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


class Fork:
    """As much of Popen as the harness needs. The pid is this one's until `poll` has seen its end."""

    def __init__(self, server: ForkServer, pid: int) -> None:
        self._server, self._pid = server, pid
        self._code: int | None = None

    def poll(self) -> int | None:
        if self._code is None:
            self._code = self._server.ask(pid=self._pid)
        return self._code

    def wait(self, timeout: float | None = None) -> int:
        began = time.monotonic()
        while (code := self.poll()) is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(str(self._pid), timeout)
            time.sleep(0.03)
        return code

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self._pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)
