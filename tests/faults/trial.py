"""One run on the lab, one fault at a random moment, and what must hold afterwards."""

import json
import os
import random
import re
import shutil
import signal
import time
from dataclasses import dataclass
from pathlib import Path

from _tfherd_shared.records import START_MARKER
from tests.cluster.laptop import ROOT, Laptop
from tfherd._results import checkpoint_choice

MODES = ("sync", "async", "script")
HOSTS = {"ps-0": "node3", "worker-0": "node1", "worker-1": "node2"}
CHIEF = HOSTS["worker-0"]
STALL_TIMEOUT = {"sync": 10, "async": 10, "script": 20}
_MAX_STEPS = {"sync": 60, "async": 160, "script": 160}
_PATIENCE = 400


@dataclass
class Outcome:
    fault: str
    mode: str
    target: str
    state: str  # before anyone deployed again
    recovery: float | None  # seconds from the fault, or from its end, until training is under way again
    weights: bytes


def until(condition):
    deadline = time.monotonic() + _PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)
    return found


class Trial:
    """Each fault is a method, which returns the cause that the run must fail with, if it is to fail."""

    FAULTS = (
        *("kill", "freeze", "short_partition", "long_partition", "lasting_partition"),
        *("passing_full_disk", "lasting_full_disk", "reboot", "killed_deploy", "killed_fetch"),
    )

    def __init__(self, laptop: Laptop, mode: str, seed: object, task: str = "") -> None:
        self.laptop, self.lab, self.mode = laptop, laptop.lab, mode
        self.chance = random.Random(str(seed))
        self.task = task or self.chance.choice(list(HOSTS))
        self.host = self.lab[HOSTS[self.task]]
        self.recovery = None
        self._is_on_small_disk = False
        laptop.inventory(ps=[HOSTS["ps-0"]], workers=[CHIEF, HOSTS["worker-1"]])
        shutil.copytree(ROOT / "tests/scripts/paced", laptop.folder / "code")
        keys, steps = {"code": "code", "stall_timeout": STALL_TIMEOUT[mode]}, {"max_steps": _MAX_STEPS[mode]}
        if mode == "script":
            laptop.job(command="python paced.py", args={"out": "{{ model_dir }}", **steps}, **keys)
        else:
            often = {"save_steps": 5, "log_frequency": 1, "steps_to_val": 30}
            laptop.job(args={"net": "paced:logits", "issync": mode == "sync", **often, **steps}, **keys)

    def run(self, fault: str) -> Outcome:
        cause = getattr(self, fault)()
        record = self.laptop.status() if cause else self._ended()
        if cause:
            assert record["state"] == "failed", record
            assert re.search(cause, record["fault"]["cause"]), record["fault"]
            until(lambda: not self.laptop.leftovers())
            self.laptop.tfherd("fetch")
            if (self.laptop.results / "model/checkpoint").exists():
                checkpoint_choice.find(self.laptop.results, "after the failure", best=False)
            self._free_disk()
            starts, began = self._starts("worker-0"), time.monotonic()
            self.laptop.tfherd("deploy", "--detach")
            self._time_recovery("worker-0", starts, began)
        else:
            assert record["state"] == "succeeded", record["fault"]
        self.laptop.tfherd("deploy")
        assert self.laptop.record()["global_step"] >= _MAX_STEPS[self.mode]
        assert self.laptop.leftovers() == {}
        newest = checkpoint_choice.find(self.laptop.results, "at the end", best=False)
        weights = Path(f"{newest.prefix}.data-00000-of-00001").read_bytes() if self.mode == "sync" else b""
        if self._is_on_small_disk:
            shutil.rmtree(self.lab[CHIEF].root / "small" / self.laptop.name)
        return Outcome(fault, self.mode, self.task, record["state"], self.recovery, weights)

    def no_fault(self):
        self.laptop.tfherd("deploy", "--detach")

    def kill(self):
        self._signal(signal.SIGKILL)

    def freeze(self):
        self._signal(signal.SIGSTOP)

    def short_partition(self):
        self._partition(self.chance.uniform(2, 25))

    def long_partition(self):
        self._partition(self.chance.uniform(35, 70))

    def lasting_partition(self):
        self._start()
        self.host.set_cable(up=False)
        until(lambda: not self.laptop.leftovers())
        self.host.set_cable(up=True)
        return f"{self.host.name} (did not answer|was cut off)"

    def passing_full_disk(self):
        self._fill_disk()
        starts = self._starts("worker-0")
        until(lambda: not self._pid("worker-0"))
        self._free_disk()
        self._time_recovery("worker-0", starts, time.monotonic())

    def lasting_full_disk(self):
        self._fill_disk()
        until(lambda: not self.laptop.leftovers())
        return f"on {CHIEF} .*its disk is full"

    def reboot(self):
        self._start()
        self.host.power_off()
        time.sleep(self.chance.uniform(1, 8))
        self.host.power_on()
        until(lambda: not self.laptop.leftovers())
        return f"{self.host.name} .*rebooted"

    def killed_deploy(self):
        self._kill_on_laptop("deploy", self.chance.uniform(0.5, 6))
        self.laptop.tfherd("deploy", "--detach")

    def killed_fetch(self):
        self._start()
        self._kill_on_laptop("fetch", self.chance.uniform(0.3, 2.5))
        self.laptop.tfherd("fetch")

    def _start(self) -> None:
        """Returns at the moment for the fault: while the tasks load, or at some step."""
        self.laptop.tfherd("deploy", "--detach")
        until(lambda: all(map(self._pid, HOSTS)))
        if self.chance.random() < 0.2:
            time.sleep(self.chance.uniform(0, 2))
        else:
            step = self.chance.uniform(1, 0.6 * _MAX_STEPS[self.mode])
            until(lambda: int([0, *re.findall(r"step (\d+): loss", self._log("worker-0"))][-1]) >= step)
            time.sleep(self.chance.uniform(0, 0.2))

    def _signal(self, number: int) -> None:
        self._start()
        starts = self._starts(self.task)
        self.host.kill(self._pid(self.task), number)
        self._time_recovery(self.task.replace("ps-0", "worker-0"), starts, time.monotonic())
        if number == signal.SIGKILL:
            alone = self.mode == "async" and self.task == "worker-1"
            assert self._starts("worker-0") == (1 if alone else 2)

    def _partition(self, seconds: float) -> None:
        self._start()
        starts = self._starts("worker-0")
        self.host.set_cable(up=False)
        time.sleep(seconds)
        self.host.set_cable(up=True)
        self._time_recovery("worker-0", starts, time.monotonic())

    def _fill_disk(self) -> None:
        self.task, self._is_on_small_disk = "worker-0", True
        name = self.laptop.name
        made = self.lab[CHIEF].run(f"mkdir -p /small/{name} .tfherd/runs; ln -s /small/{name} .tfherd/runs/")
        assert made.returncode == 0, made.stderr
        self._start()
        self.lab[CHIEF].run("cat /dev/zero >/small/filler")

    def _free_disk(self) -> None:
        (self.lab[CHIEF].root / "small/filler").unlink(missing_ok=True)

    def _kill_on_laptop(self, command: str, seconds: float) -> None:
        process = self.laptop.start(self.laptop.argv(command))
        time.sleep(seconds)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def _time_recovery(self, task: str, starts_before: int, began: float) -> None:
        def trains_again() -> bool:
            last_start = self._log(task).rpartition(START_MARKER)[2]
            return self._starts(task) > starts_before and bool(re.search(r"\d: loss|batch \d", last_start))

        until(lambda: trains_again() or self._record().get("state") != "running")
        self.recovery = time.monotonic() - began if trains_again() else None

    def _ended(self) -> dict:
        until(lambda: self._record().get("state") != "running")
        return self._record()

    def _read(self, host: str, name: str) -> str:
        folder = self.laptop.run_folder(host)
        if self._is_on_small_disk and host == CHIEF:
            folder = self.lab[host].root / "small" / self.laptop.name
        return (folder / name).read_text(errors="replace") if (folder / name).exists() else ""

    def _record(self) -> dict:
        return json.loads(self._read(CHIEF, "run.json") or "{}")

    def _log(self, task: str) -> str:
        return self._read(HOSTS[task], f"logs/{task}.log")

    def _starts(self, task: str) -> int:
        return self._log(task).count(START_MARKER)

    def _pid(self, task: str) -> int | None:
        processes = self.lab[HOSTS[task]].processes()
        return next((pid for pid, command in processes.items() if "--job_name=" in command), None)
