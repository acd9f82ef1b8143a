"""What `evaluate`, `predict` and `export` share: choosing a checkpoint and data, and telling the results."""

import json
from dataclasses import dataclass
from pathlib import Path

from _tfherd_shared.records import Document
from tfherd._base import events
from tfherd._base.cache import write_whole
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._context.step import HostStep, Step
from tfherd._job import trainer_flags
from tfherd._results import best_trial, checkpoint_choice
from tfherd._results.checkpoint_choice import Checkpoint
from tfherd._results.history import folders
from tfherd._steps._one_off import OneOff, deployed
from tfherd._steps.naming import OF_THE_RUN, Named
from tfherd._transport import snapshot

_PLAIN_KERAS = {"kind": "keras"}


@dataclass(frozen=True)
class Choice:
    wanted: str
    on_laptop: Checkpoint | None  # None if the host has it
    about: Document  # its trainer.json; empty if its own graph is to be used

    @property
    def kind(self) -> str:
        return str(self.about.get("kind", "classifier"))

    @property
    def is_the_users_own(self) -> bool:
        """A script's checkpoint or a plain Keras file, for which tfherd knows no data."""
        return self.about in ({}, _PLAIN_KERAS)


def choose(step: HostStep, by_its_graph: bool = False) -> Choice:
    job, given, found = step.job, step.options.checkpoint, step.found
    wanted = given or trainer_flags.value(job.args if job.built_in else {}, "checkpoint")

    def on_laptop(checkpoint: Checkpoint) -> Choice:
        if checkpoint.is_keras_file:  # the user's own has no trainer.json
            about = checkpoint_choice._described(checkpoint.prefix.parent)
            return Choice(wanted, checkpoint, about if about.get("kind") == "keras" else _PLAIN_KERAS)
        return Choice(wanted, checkpoint, {} if by_its_graph else _about(checkpoint))

    if wanted not in OF_THE_RUN:
        path = Path(given).expanduser().absolute() if given else job.path(wanted)
        return on_laptop(checkpoint_choice.find(path, "--checkpoint" if given else "args.checkpoint"))
    if by_its_graph and found.run.record:
        return Choice(wanted, None, {})
    if found.checkpoint_step is not None and found.trainer:
        return Choice(wanted, None, found.trainer)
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
    return on_laptop(checkpoint_choice.find(step.results.folder, job.name, best=wanted == "best"))


def _about(checkpoint: Checkpoint) -> Document:
    try:
        about = dict(json.loads(checkpoint.about.read_bytes()))
        if "model_fn" in about or {"size", "channels"} <= about.keys():
            return about
    except (FileNotFoundError, ValueError, TypeError):
        pass
    raise UserError(
        f"{shown(checkpoint.about)} is missing or damaged. It tells the checkpoint's net and classes, "
        "and the built-in trainer writes it beside its checkpoints. Copy it too."
    )


def select_data(step: HostStep, choice: Choice, splits: list[str]) -> bool:
    """Of prepared data, only these splits need to be on the host. Returns whether there is any to send."""
    if "dataset_dir" in step.job.args or not choice.about:
        return False
    if choice.is_the_users_own and not (step.job.built_in and step.job.args.get("input_fn")):
        return False
    if deployed(step, "data"):
        return True
    if not (root := step.data_folder()):
        return False
    if not root.is_dir():
        raise UserError(f"data: there is no folder {shown(root)}. Name one, relative to the job file.")
    if not (step.job.args.get("input_fn") or choice.about.get("input_fn")):
        described = [name for name in ["dataset.json"] if (root / name).is_file()]
        names = [*described, *(_records(root, split) for split in splits)]
        step.state.shipment("data").snapshot.write(
            snapshot.take(root, list(dict.fromkeys(names)), whole=False)
        )
    return True


def _records(root: Path, split: str) -> str:
    names = [f"{each}.tfrecords" for each in (["test", "val"] if split == "auto" else [split])]
    for name in names:
        if (root / name).is_file() and (root / name).stat().st_size:
            return name
    raise UserError(
        f"{shown(root)} has no examples in {' or '.join(names)}. Choose another --split, or other data."
    )


def examples(step: Step, choice: Choice) -> Path | None:
    if not step.options.examples:
        return None
    path = Path(step.options.examples).expanduser()
    if not choice.is_the_users_own:
        raise UserError(
            "--examples is for your own .h5 file, or goes with --inputs and --outputs. "
            "This job's own data is used; leave it out."
        )
    if not path.is_file():
        raise UserError(
            f"--examples: there is no file {path}. Name an .npy or .npz file of the model's inputs."
        )
    return path


def examples_flag(one_off: OneOff, file: Path | None) -> dict[str, str]:
    return {"examples": f"{one_off.put({'examples': file})}/examples"} if file else {}


def only_checks(step: HostStep) -> bool:
    if step.check_mode:
        events.say(step.needs.name.capitalize(), f"would run on {step.host}")
    return step.check_mode


def checkpoint_flag(step: Step, one_off: OneOff, choice: Choice) -> dict[str, str]:
    if not (checkpoint := choice.on_laptop):
        return {"checkpoint": choice.wanted}
    files = checkpoint.files(with_graph=not choice.about)
    step.state.shipment("weights").snapshot.write(snapshot.take(checkpoint.prefix.parent, files, whole=False))
    return {"checkpoint": f"{one_off.send('weights')}/{checkpoint.prefix.name}"}


def results(step: HostStep, choice: Choice, file: Path) -> Document:
    found: Document = json.loads(file.read_bytes())
    if choice.on_laptop:
        found["checkpoint"] = shown(choice.on_laptop.prefix)
    else:
        step.claim_results(step.found.run.record["id"])
    return found


def deliver(step: Step, document: Document, path: Path, text: str) -> None:
    as_json = json.dumps(document, indent=2)
    write_whole(path, f"{as_json}\n".encode())
    events.output(as_json if step.options.json else text)
    events.say("Results", shown(path))
    link_from_the_sweep(step, path.relative_to(step.results.folder).parts[0])


def link_from_the_sweep(step: Step, name: str) -> None:
    if sweep := Named(step.state.folder).sweep.get():
        with folders.opened(step.request.runs, sweep["name"], sweep["id"], sweep, True) as results:
            best_trial.link(results.folder, step.results.folder / name)
