"""Train the built-in models on real data with `tfherd`, and hold their test scores to the targets."""

import argparse
import re
import sys
import tempfile
import time
from contextlib import chdir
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
    "vegetables": ("", []),  # by `init --photos`
}
_SYNC_TARGET, _ASYNC_GAP = 0.916, 0.01
_WELL_ABOVE_CHANCE = 0.5  # chance is 0.1
_LOSSES_COMPARED = 5


@dataclass(frozen=True)
class Case:
    source: str
    args: dict[str, object]  # changes to the example job
    target: float | str  # the least test score, or "in a mean", "saves" or "loss falls"
    preparing: list[str] = field(default_factory=list)
    job: str = ""  # in place of the source's


_SHORT: dict[str, object] = {"batch_size": 32, "decay_epochs": 0, "moving_average_decay": 0, "max_steps": 300}
_FEW: dict[str, object] = {**_SHORT, "max_steps": 3, "batch_size": 4, "optimizer": "sgd"}
# An async step is one worker's batch, so it takes twice the steps.
_ASYNC = {"issync": "false", "max_steps": 5000, "moving_average_decay": 0.9975, "steps_to_val": 1000}
_LIGHT = {"batch_size": 8, "epochs": 100, "decay_epochs": 80, "moving_average_decay": 0.99}
_SSD300 = {"net": "ssd300", "batch_size": 2, "epochs": 0, "max_steps": 20, "lr": 1e-4, "log_frequency": 1}
_FROZEN: dict[str, object] = {"freeze_epochs": 0, "epochs": 10, "steps_to_val": 40}
_NO_RECIPE: dict[str, object] = {
    **_FROZEN,
    "batch_size": 32,
    "cosine_decay": "false",
    "flip": "false",
    "crop_area": 1,
    "best_by": "loss",
}
_NO_RECIPE |= dict.fromkeys(("label_smoothing", "color_jitter", "rotation"), 0)
_LINEAR_CLASSIFIER = 0.898  # on the same features
_MORE_WORDS = "--more-words=/usr/share/dict/american-english"  # Debian's wamerican
_MEANS = {"vectors": 0.79}  # targets for the mean of the cases whose names begin so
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
    **{
        f"vectors-{seed}": Case(
            "rt-polarity", {}, "in a mean", [f"--seed={seed}", _MORE_WORDS], "rt-polarity-vectors"
        )
        for seed in (1, 2, 3)
    },
    "frozen-defaults": Case("vegetables", _NO_RECIPE, _LINEAR_CLASSIFIER - 0.05),
    "frozen": Case("vegetables", _FROZEN, 0.88),
    "thawed": Case("vegetables", {}, 0.92),
    "ssd_mobilenetv2": Case("bccd", {}, 0.90, ["--size=320"], "ssd-pretrained"),
    "ssd_light": Case("bccd", dict(_LIGHT), 0.70, ["--size=192"]),
    "ssd300": Case("bccd", _SSD300, "loss falls"),
}


def _prepare(case: Case, source: Path, folder: Path) -> str:
    """Makes data/ there, and returns the job."""
    job, making = _SOURCES[case.source]
    if making:
        tfherd("prepare", making[0], source, folder / "data", *making[1:], *case.preparing)
        return case.job or job
    for own in source.glob("*/*"):
        name = own.name.removeprefix("Brown-Cap-")  # the test set calls that class Mushroom
        (folder / "photos" / own.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / "photos" / own.parent.name / name).symlink_to(own.absolute())
    with chdir(folder):
        tfherd("init", "--photos=photos")
    return str(folder / "job")


def measure(name: str, case: Case, source: Path, inventory: Path, scores: dict[str, float]) -> list[str]:
    """Returns its row, and adds its score to `scores`."""
    began, is_scored = time.monotonic(), case.target not in ("saves", "loss falls")
    with tempfile.TemporaryDirectory() as scratch:
        run = Run(
            f"accuracy-{name}",
            _prepare(case, source, Path(scratch)),
            inventory,
            Path(scratch, "data"),
            case.args,
        )
        run.do("deploy", "--fresh")
        record = run.read("run.json")
        if is_scored:
            run.do("evaluate", "--split=test")
        in_all = wording.duration(time.monotonic() - began)
        run.do("clean", "--force")
    took = wording.duration(record["ended_at"] - record["started_at"])
    step, target = record["global_step"], case.target
    if not (run.results / f"model/model.ckpt-{step}.index").is_file():
        sys.exit(f"{name}: the checkpoint of step {step} did not come home.")
    if is_scored:
        results = run.read("evaluation/evaluation.json")
        scores[name] = results.get("top1", results.get("mAP"))
    if target == "in a mean":
        return [name, f"{step:,}", took, in_all, f"{scores[name]:.4f}", target, ""]
    if isinstance(target, float):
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
    return [name, f"{step:,}", took, in_all, found, target, "met" if met else "MISSED"]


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
            rows.append([name, *"-" * 5, f"skipped: no --{case.source}"])
        print(*rows[-1], sep="  ", file=sys.stderr)
    for group, target in _MEANS.items():
        if found := [score for name, score in scores.items() if name.startswith(group)]:
            verdict = "met" if mean(found) >= target else "MISSED"
            rows.append([f"{group}, mean", *"-" * 3, f"{mean(found):.4f}", f"{target:.4f}", verdict])
    print(table(("CASE", "STEPS", "RUN", "IN ALL", "ON TEST", "TARGET", ""), rows))
    sys.exit(any(row[-1] == "MISSED" for row in rows))


if __name__ == "__main__":
    main()
