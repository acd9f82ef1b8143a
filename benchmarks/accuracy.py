"""Train the built-in nets on Fashion-MNIST with `tfherd`, and hold the results to their targets."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from tfherd import wording
from tfherd.describe import table
from tfherd.paths import COLLECTION

_SYNC_TARGET = 0.916
_ASYNC_GAP = 0.01
_WELL_ABOVE_CHANCE = 0.5  # chance is 0.1

_SHORT: dict[str, object] = {"batch_size": 32, "decay_epochs": 0, "moving_average_decay": 0}
# Changes to jobs/fashion-mnist.yml. An async step is one worker's batch, so it takes twice the steps.
_CASES: dict[str, dict[str, object]] = {
    "sync": {},
    "async": {"issync": "false", "max_steps": 5000, "moving_average_decay": 0.9975, "steps_to_val": 1000},
    **{net: {**_SHORT, "net": net, "max_steps": 300} for net in ("squeezenet", "mobilenet", "mobilenetv2")},
    "resnet50": {**_SHORT, "net": "resnet50", "max_steps": 100},
    **{
        net: {**_SHORT, "net": net, "max_steps": 3, "batch_size": 4, "optimizer": "sgd"}
        for net in ("resnet101", "resnet152", "resnet200")
    },
}
_ONLY_SAVE = ("resnet101", "resnet152", "resnet200")


@dataclass(frozen=True)
class Outcome:
    step: int
    seconds: float
    top1: float | None  # on the test set


def measure(case: str, folder: Path, inventory: Path) -> Outcome:
    def tfherd(command: str, *options: str) -> str:
        data = folder / ("little-val" if case in _ONLY_SAVE else "data")
        settings = {"name": f"accuracy-{case}", "data": data} | {
            f"args.{k}": v for k, v in _CASES[case].items()
        }
        job = [str(COLLECTION / "jobs/fashion-mnist.yml"), "-i", str(inventory)]
        return _tfherd(command, *job, *(f"--set={key}={value}" for key, value in settings.items()), *options)

    began = time.monotonic()
    tfherd("deploy", "--fresh")
    seconds = time.monotonic() - began
    results = Path("runs", f"accuracy-{case}")
    step = json.loads((results / "run.json").read_bytes())["global_step"]
    if not (results / f"model/model.ckpt-{step}.index").is_file():
        sys.exit(f"{case}: the checkpoint of step {step} did not come home.")
    top1 = None if case in _ONLY_SAVE else json.loads(tfherd("evaluate", "--split=test", "--json"))["top1"]
    tfherd("clean", "--force")
    return Outcome(step, seconds, top1)


def least_top1(case: str, outcomes: dict[str, Outcome]) -> float:
    if case == "async":
        return ((outcomes["sync"].top1 or 0) if "sync" in outcomes else _SYNC_TARGET) - _ASYNC_GAP
    return _SYNC_TARGET if case == "sync" else _WELL_ABOVE_CHANCE


def _tfherd(*arguments: str) -> str:
    """Its progress goes to standard error. With --json, its result is returned."""
    program = Path(sys.executable).with_name("tfherd")
    output = subprocess.PIPE if "--json" in arguments else sys.stderr.fileno()
    done = subprocess.run([program, *arguments], stdout=output, text=True, check=False)
    if done.returncode:
        sys.exit(done.returncode)
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser("make accuracy", description=__doc__)
    parser.add_argument("source", help="the folder with Fashion-MNIST's idx files")
    parser.add_argument("--only", nargs="+", choices=_CASES, default=list(_CASES), metavar="CASE")
    parser.add_argument("-i", "--inventory", type=Path, required=True)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        _tfherd("prepare", "idx", given.source, f"{scratch}/data")
        _tfherd("prepare", "idx", given.source, f"{scratch}/little-val", "--val=0.002")
        outcomes = {case: measure(case, Path(scratch), given.inventory) for case in given.only}
    rows = []
    for case, outcome in outcomes.items():
        least = least_top1(case, outcomes)
        verdict = ("-", "saves", "met")
        if outcome.top1 is not None:
            verdict = (f"{outcome.top1:.2%}", f"{least:.2%}", "met" if outcome.top1 >= least else "MISSED")
        rows.append((case, f"{outcome.step:,}", wording.duration(outcome.seconds), *verdict))
    print(table(("CASE", "STEPS", "DEPLOY", "TEST TOP-1", "TARGET", ""), rows))
    sys.exit(any(row[-1] == "MISSED" for row in rows))


if __name__ == "__main__":
    main()
