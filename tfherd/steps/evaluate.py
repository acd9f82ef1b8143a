"""`evaluate` and `predict`: choose a checkpoint, try it on the chief's host, and tell the results."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from tfherd import checkpoint_choice, describe_results, events, snapshot, trainer_flags
from tfherd.cache import write_whole
from tfherd.checkpoint_choice import Checkpoint
from tfherd.data import sample, unlabelled
from tfherd.errors import UserError
from tfherd.facts import Document
from tfherd.paths import shown
from tfherd.steps.context import HostStep, Step
from tfherd.steps.errand import Errand

_OF_THE_RUN = ("best", "latest")


@dataclass(frozen=True)
class _Choice:
    wanted: str
    on_laptop: Checkpoint | None  # None if the host has it
    about: Document  # its trainer.json


def evaluate(step: HostStep) -> bool:
    choice = _choose(step)
    given = {"split": step.arguments["split"] or trainer_flags.value(step.job.args, "split")}
    flags = {"mode": "testing", **_checked(given)}
    ships_data = bool(step.job.data) and "dataset_dir" not in step.job.args
    if ships_data:
        _select_split(step, flags["split"])
    if _only_checks(step):
        return False
    errand = Errand(step)
    if ships_data:
        flags["dataset_dir"] = errand.send("data")
    with tempfile.TemporaryDirectory() as scratch:
        out = errand.run(flags | _checkpoint_flag(step, errand, choice), Path(scratch))
        results = _results(step, choice, out / "evaluation.json")
        folder = step.results.folder / "evaluation"
        (folder / "confusion.png").unlink(missing_ok=True)  # a Python without Pillow draws none
        for picture in out.glob("*.png"):
            write_whole(folder / picture.name, picture.read_bytes())
    _deliver(step, results, folder / "evaluation.json", describe_results.evaluation(results))
    if (folder / "confusion.png").exists():
        events.say("", shown(folder / "confusion.png"))
    return True


def predict(step: HostStep) -> bool:
    choice = _choose(step)
    with tempfile.TemporaryDirectory() as scratch:
        records = Path(scratch, "test.tfrecords")
        paths = [Path(name).expanduser() for name in step.arguments["files"]]
        files, skipped = unlabelled.write(paths, records, choice.about["size"], choice.about["channels"])
        if _only_checks(step):
            return False
        if files:
            errand = Errand(step)
            errand.put(records)
            flags = {"mode": "predicting", "split": "test", "dataset_dir": errand.path}
            out = errand.run(flags | _checkpoint_flag(step, errand, choice), Path(scratch))
            results = _results(step, choice, out / "predictions.json")
            answers = zip(files, results["predictions"], strict=True)
            results["predictions"] = [{"file": file, **top[0], "top5": top} for file, top in answers]
            results["skipped"] = skipped
            text = describe_results.predictions(results)
            _deliver(step, results, step.results.folder / "predictions.json", text)
    if skipped or not files:
        raise UserError(describe_results.unlabelled(skipped))
    return True


def _choose(step: HostStep) -> _Choice:
    job, given, found = step.job, step.arguments["checkpoint"], step.found
    wanted = given or trainer_flags.value(job.args, "checkpoint")
    if wanted not in _OF_THE_RUN:
        path = Path(given).expanduser().absolute() if given else job.path(wanted)
        return _on_laptop(
            wanted, checkpoint_choice.find(path, "--checkpoint" if given else "args.checkpoint")
        )
    if found.checkpoint_step is not None and found.trainer:
        return _Choice(wanted, None, found.trainer)
    if found.run.record:
        raise UserError(
            f"{step.host}: {job.name} has saved no checkpoint yet. "
            "Let it train, or name one with --checkpoint."
        )
    if not (step.results.folder / "model").is_dir():
        raise UserError(
            f"{step.host} has no run named {job.name}, and there is no {shown(step.results.folder)}/model. "
            "Deploy it first, or name a checkpoint with --checkpoint."
        )
    return _on_laptop(wanted, checkpoint_choice.find(step.results.folder, job.name, best=wanted == "best"))


def _on_laptop(wanted: str, checkpoint: Checkpoint) -> _Choice:
    try:
        about = json.loads(checkpoint.about.read_bytes())
        return _Choice(wanted, checkpoint, {name: about[name] for name in ("size", "channels")})
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        raise UserError(
            f"{shown(checkpoint.about)} is missing or damaged. It tells the checkpoint's net and classes, "
            "and the built-in trainer writes it beside its checkpoints. Copy it too."
        ) from None


def _checked(args: dict[str, str]) -> dict[str, str]:
    try:
        return trainer_flags.checked(args)
    except ValueError as error:
        raise UserError(str(error).replace("args.", "--", 1)) from None


def _select_split(step: Step, split: str) -> None:
    """Of the data, only the records to test on need to be on the host."""
    root = step.job.data_folder or sample.mnist()
    names = [f"{each}.tfrecords" for each in (["test", "val"] if split == "auto" else [split])]
    filled = [name for name in names if (root / name).is_file() and (root / name).stat().st_size]
    if not filled:
        raise UserError(
            f"{shown(root)} has no examples in {' or '.join(names)}. Choose another --split, or other data."
        )
    described = [name for name in ["dataset.json"] if (root / name).is_file()]
    step.notebook.write("data", snapshot.take(root, [*described, filled[0]], whole=False))


def _only_checks(step: HostStep) -> bool:
    if step.check_mode:
        events.say(step.request.purpose.capitalize(), f"would run on {step.host}")
    return step.check_mode


def _checkpoint_flag(step: Step, errand: Errand, choice: _Choice) -> dict[str, str]:
    if not (checkpoint := choice.on_laptop):
        return {"checkpoint": choice.wanted}
    step.notebook.write("weights", snapshot.take(checkpoint.prefix.parent, checkpoint.files(), whole=False))
    return {"checkpoint": f"{errand.send('weights')}/{checkpoint.prefix.name}"}


def _results(step: HostStep, choice: _Choice, file: Path) -> Document:
    results: Document = json.loads(file.read_bytes())
    if choice.on_laptop:
        results["checkpoint"] = shown(choice.on_laptop.prefix)
    elif aside := step.results.claim(step.found.run.record["id"]):
        events.say("Collect", f"Moved the results of an earlier run to {shown(aside)}/")
    return results


def _deliver(step: Step, results: Document, path: Path, text: str) -> None:
    document = json.dumps(results, indent=2)
    write_whole(path, f"{document}\n".encode())
    events.output(document if step.arguments["json"] else text)
    events.say("Results", shown(path))
