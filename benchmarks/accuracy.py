"""Train the built-in models on real data with `tfherd`, and hold their test scores to the targets."""

import argparse
import re
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from statistics import mean

from benchmarks.deploying import Run, tfherd
from tfherd._base import wording
from tfherd._report.status import table

_SOURCES = {  # the example job, and how the data is prepared
    "fashion-mnist": ("fashion-mnist", ["idx"]),
    "rt-polarity": ("rt-polarity", ["text", "--val=0.05", "--test=0.1", "--min-count=1"]),
    "bccd": ("ssd", ["voc"]),
}
_SYNC_TARGET, _ASYNC_GAP = 0.916, 0.01
_WELL_ABOVE_CHANCE = 0.5  # chance is 0.1
_LOSSES_COMPARED = 5


@dataclass(frozen=True)
class Case:
    source: str
    args: dict[str, object]  # changes to the example job
    target: float | str  # the least test score, or "saves", or "loss falls"
    preparing: list[str] = field(default_factory=list)


_SHORT: dict[str, object] = {"batch_size": 32, "decay_epochs": 0, "moving_average_decay": 0, "max_steps": 300}
_FEW: dict[str, object] = {**_SHORT, "max_steps": 3, "batch_size": 4, "optimizer": "sgd"}
# An async step is one worker's batch, so it takes twice the steps.
_ASYNC = {"issync": "false", "max_steps": 5000, "moving_average_decay": 0.9975, "steps_to_val": 1000}
_LIGHT = {"batch_size": 8, "epochs": 100, "decay_epochs": 80, "moving_average_decay": 0.99}
_SSD300 = {"net": "ssd300", "batch_size": 2, "epochs": 0, "max_steps": 20, "lr": 1e-4, "log_frequency": 1}
_CASES = {
    "sync": Case("fashion-mnist", {}, _SYNC_TARGET),
    "async": Case("fashion-mnist", _ASYNC, _SYNC_TARGET - _ASYNC_GAP),
    **{
        net: Case("fashion-mnist", {**_SHORT, "net": net}, _WELL_ABOVE_CHANCE)
        for net in ("squeezenet", "mobilenet", "mobilenetv2")
    },
    "resnet50": Case("fashion-mnist", {**_SHORT, "net": "resnet50", "max_steps": 100}, _WELL_ABOVE_CHANCE),
    **{
        net: Case("fashion-mnist", {**_FEW, "net": net}, "saves", ["--val=0.002"])
        for net in ("resnet101", "resnet152", "resnet200")
    },
    **{f"textcnn-{seed}": Case("rt-polarity", {}, 0.761, [f"--seed={seed}"]) for seed in (1, 2, 3)},
    "ssd_light": Case("bccd", dict(_LIGHT), 0.70, ["--size=192"]),
    "ssd300": Case("bccd", _SSD300, "loss falls"),
}


def measure(name: str, case: Case, source: Path, inventory: Path, scores: dict[str, float]) -> list[str]:
    """Returns its row, and adds its score to `scores`."""
    job, (maker, *options) = _SOURCES[case.source]
    with tempfile.TemporaryDirectory() as data:
        tfherd("prepare", maker, source, data, *options, *case.preparing)
        run = Run(f"accuracy-{name}", job, inventory, Path(data), case.args)
        run.do("deploy", "--fresh")
        record = run.read("run.json")
        if isinstance(case.target, float):
            run.do("evaluate", "--split=test")
        run.do("clean", "--force")
    step, target = record["global_step"], case.target
    if not (run.results / f"model/model.ckpt-{step}.index").is_file():
        sys.exit(f"{name}: the checkpoint of step {step} did not come home.")
    if isinstance(target, float):
        results = run.read("evaluation/evaluation.json")
        scores[name] = results.get("top1", results.get("mAP"))
        least = scores["sync"] - _ASYNC_GAP if name == "async" and "sync" in scores else target
        found, target, met = f"{scores[name]:.4f}", f"{least:.4f}", scores[name] >= least
    elif target == "saves":
        found, met = "-", True  # as checked above
    else:
        losses = list(
            map(float, re.findall(r"\d: loss ([\d.]+)", (run.results / "logs/worker-0.log").read_text()))
        )
        first, last = mean(losses[:_LOSSES_COMPARED]), mean(losses[-_LOSSES_COMPARED:])
        found, met = f"{first:.2f} to {last:.2f}", last < first
    took = wording.duration(record["ended_at"] - record["started_at"])
    return [name, f"{step:,}", took, found, target, "met" if met else "MISSED"]


def main() -> None:
    parser = argparse.ArgumentParser("make accuracy", description=__doc__)
    for source in _SOURCES:
        parser.add_argument(f"--{source}", dest=source, type=Path, metavar="FOLDER")
    parser.add_argument("--only", nargs="+", choices=_CASES, default=list(_CASES), metavar="CASE")
    parser.add_argument("-i", "--inventory", type=Path, required=True)
    given = vars(parser.parse_args())
    if not any(given[source] for source in _SOURCES):
        parser.error(f"name at least one of --{', --'.join(_SOURCES)}")
    rows, scores = [], dict[str, float]()
    for name in given["only"]:
        case = _CASES[name]
        if source := given[case.source]:
            rows.append(measure(name, case, Path(source), given["inventory"], scores))
        else:
            rows.append([name, "-", "-", "-", "-", f"skipped: no --{case.source}"])
        print(*rows[-1], sep="  ", file=sys.stderr)
    print(table(("CASE", "STEPS", "RUN", "ON TEST", "TARGET", ""), rows))
    sys.exit(any(row[-1] == "MISSED" for row in rows))


if __name__ == "__main__":
    main()
