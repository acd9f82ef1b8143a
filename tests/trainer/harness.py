"""Real trainer processes on loopback, and what they leave behind."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pytest

from launcher._keeper.script_progress import Traces
from tests.trainer.forks import Fork, ForkServer
from tfherd._job import trainer_flags
from tfherd._runtime import layers

ROOT = Path(__file__).parents[2]
CHIEF, EVALUATOR = "worker-0", "evaluator-0"
OWN = "tests.scripts.own_nets"
PATIENCE = 300  # seconds; only a hang takes that long
# Another folder for each process, so a ps that is asked to write the chief's files cannot reach them.
_OWN_MODEL_DIR = "/proc/self/cwd/model"


@cache
def interpreter(runtime: str = "tf1.14") -> Path:
    return layers.unpacked(layers.Layers.of(runtime).runtime) / "bin/python"


def environment(**extra: str) -> dict[str, str]:
    # Not inherited: proxies break gRPC, and without cached bytecode each start takes seconds longer.
    return {"PATH": os.defpath, "LANG": "C.UTF-8", "CUDA_VISIBLE_DEVICES": "", **extra}


@cache
def _forks() -> ForkServer:
    return ForkServer(interpreter(), environment())


def run_script(name: str, *arguments: object, **env: str) -> Any:
    """The JSON that one of tests/scripts prints."""
    argv = [ROOT / "tests/scripts" / name, *map(str, arguments)]
    with tempfile.TemporaryDirectory() as scratch:
        out, err = Path(scratch, "out"), Path(scratch, "err")
        is_plain = env.items() <= {"PYTHONPATH": str(ROOT)}.items()
        process = _start("tf1.14", argv, Path.cwd(), environment(**env), out, err, may_fork=is_plain)
        try:
            assert process.wait(PATIENCE) == 0, err.read_text()[-2000:]
        finally:
            process.kill()
            process.wait()
        return json.loads(out.read_text())


def _start(
    runtime: str, argv: list, cwd: Path, env: dict[str, str], out: Path, err: Path, may_fork: bool
) -> subprocess.Popen[bytes] | Fork:
    if may_fork and runtime == "tf1.14":
        return _forks().start(argv, cwd, env, out, err)
    with out.open("w") as stdout, err.open("a") as stderr:
        errors = subprocess.STDOUT if err == out else stderr
        return subprocess.Popen([interpreter(runtime), *argv], cwd=cwd, env=env, stdout=stdout, stderr=errors)


def free_addresses(count: int) -> list[str]:
    with ExitStack() as held:
        sockets = [held.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


@dataclass
class Results:
    """A model folder, as stock TensorFlow reads it."""

    checkpoint: str
    global_step: int
    events: dict[str, dict[str, list[list[float]]]]
    values: dict[str, np.ndarray]

    @classmethod
    def read(cls, model_dir: Path, scratch: Path) -> Self:
        found = run_script("read_results.py", model_dir, "--values", scratch / "values.npz")
        with np.load(scratch / "values.npz") as values:
            return cls(found["checkpoint"], found["global_step"], found["events"], dict(values))

    def steps(self, curve: str) -> list[int]:
        return [int(step) for step, _ in self.events[curve].get("loss", [])]

    @property
    def weights(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in self.values.items() if name.endswith(("/kernel", "/bias"))}

    @property
    def positions(self) -> list[int]:
        return [int(position) for position in self.values["input_positions"] if position >= 0]


def distances(one: Results, other: Results) -> list[float]:
    """The largest difference within each kernel and bias."""
    assert one.weights.keys() == other.weights.keys()
    return [float(np.abs(value - other.weights[name]).max()) for name, value in one.weights.items()]


class Run:
    """The tasks of one run. Each has its own folder, as on hosts that share no disk.

    They are forked with TensorFlow imported, unless they start `cold` or have settings for that import.
    """

    def __init__(
        self,
        folder: Path,
        ps: int = 0,
        workers: int = 1,
        evaluator: bool = False,
        runtime: str = "tf1.14",
        cold: bool = False,
        **flags: object,
    ) -> None:
        self._runtime, self._cold = runtime, cold or "log_device_placement" in flags
        self.folder = folder
        self.tasks = [f"ps-{n}" for n in range(ps)] + [f"worker-{n}" for n in range(workers)]
        self.tasks += [EVALUATOR] * evaluator
        self.model_dir = folder / CHIEF / "model"
        self.output_dir = folder / CHIEF / "evaluation"
        self._processes: dict[str, subprocess.Popen[bytes] | Fork] = {}
        self._flags = flags
        self._addresses = dict(zip(self.tasks, free_addresses(len(self.tasks)), strict=True)) if ps else {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for process in self._processes.values():
            process.kill()
            process.wait()

    def inherit(self, earlier: "Run") -> None:
        shutil.copytree(earlier.model_dir, self.model_dir)

    def start(self, tasks: Iterable[str] | None = None, env: Mapping[str, str] = {}) -> None:
        for task in tasks or self.tasks:
            home = self.folder / (CHIEF if task == EVALUATOR else task)
            home.mkdir(parents=True, exist_ok=True)
            place, variables = self._place(task)
            flags = {**place, "model_dir": _OWN_MODEL_DIR, **self._flags}
            reports = {
                "TFHERD_PROGRESS": str(home / "progress.json"),
                "TFHERD_PACE": str(self.pace_file(task)),
            }
            argv = ["-m", "trainer", *(f"--{name}={value}" for name, value in flags.items())]
            given, log = (
                environment(PYTHONPATH=str(ROOT), **reports, **variables) | dict(env),
                self.folder / f"{task}.log",
            )
            self._processes[task] = _start(
                self._runtime, argv, home, given, log, log, may_fork=not (self._cold or env)
            )

    def signal(self, task: str, number: int) -> None:
        self._processes[task].send_signal(number)

    def wait_for_line(self, task: str, text: str) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            alive = self._processes[task].poll() is None and time.monotonic() < deadline
            if text in self.log(task):
                return
            assert alive, f"{task} never said {text!r}\n{self._logs()}"
            time.sleep(0.02)

    def exit_code(self, task: str = CHIEF) -> int:
        try:
            return self._processes[task].wait(PATIENCE)
        except subprocess.TimeoutExpired:
            raise AssertionError(f"{task} did not end\n{self._logs()}") from None

    def exit_codes(self) -> dict[str, int]:
        return {task: self.exit_code(task) for task in self.tasks}

    def complete(self) -> Self:
        with self:
            self.start()
            assert self.exit_code() == 0, self._logs()
            assert set(self.exit_codes().values()) == {0}, self._logs()
        return self

    def refusal(self) -> str:
        """The error of a run that the same flags and data cannot mend."""
        with self:
            self.start()
            assert self.exit_code() == 2, self._logs()
        assert "Traceback" not in self.log()
        return self.log().partition("error: ")[2]

    def written(self, name: str) -> dict[str, Any]:
        """A JSON file of testing, predicting or exporting."""
        return json.loads((self.output_dir / name).read_text())

    def log(self, task: str = CHIEF) -> str:
        return (self.folder / f"{task}.log").read_text()

    def pace_file(self, task: str) -> Path:
        return self.folder / f"{task}.pace"

    def progress(self) -> dict[str, Any]:
        return json.loads((self.folder / CHIEF / "progress.json").read_text())

    def assert_a_sweep_sees_its_scores(self) -> None:
        """The event files have them under the names of run.json, and a job may name each."""
        scores, traced = self.progress()["metrics"], Traces(self.model_dir).progress(True)["metrics"]
        assert "val_loss" in scores
        assert {name: traced.get(name) for name in scores} == pytest.approx(scores, rel=1e-6)
        allowed = trainer_flags.metrics({name: str(value) for name, value in self._flags.items()})
        assert allowed is None or set(scores) <= set(allowed)

    @cached_property
    def results(self) -> Results:
        return Results.read(self.model_dir, self.folder)

    @cached_property
    def best(self) -> Results:
        return Results.read(self.model_dir / "best", self.folder)

    def _place(self, task: str) -> tuple[dict[str, str], dict[str, str]]:
        """The flags and variables that tell a task its place."""
        job, index = task.split("-")
        ps, workers, evaluators = (
            [address for name, address in self._addresses.items() if name.startswith(each)]
            for each in ("ps", "worker", "evaluator")
        )
        if self._flags.get("kind") != "estimator":
            hosts = {"ps_hosts": ",".join(ps), "worker_hosts": ",".join(workers)}
            return {"job_name": job, "task_index": index, **hosts}, {}
        jobs = {"ps": ps, "chief": workers[:1], "worker": workers[1:], "evaluator": evaluators}
        place = {"type": "chief" if task == CHIEF else job, "index": max(0, int(index) - (job == "worker"))}
        config = {"cluster": {name: tasks for name, tasks in jobs.items() if tasks}, "task": place}
        return {}, {"TF_CONFIG": json.dumps(config)} if ps else {}

    def _logs(self) -> str:
        return "\n".join(f"--- {task}\n{self.log(task)[-2000:]}" for task in self._processes)
