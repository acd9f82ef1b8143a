"""`export`: have TensorFlow 1.14 on the chief's host write and check each format."""

import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from _tfherd_shared.records import Document
from tfherd._base import events
from tfherd._base.errors import UserError, suggest
from tfherd._base.paths import shown
from tfherd._context.step import HostStep, Step
from tfherd._report import model_results
from tfherd._results.folder import move_aside
from tfherd._steps import _trained
from tfherd._steps._one_off import OneOff

FORMATS = ("pb", "saved_model", "tflite", "tflite-int8")


def export(step: HostStep) -> bool:
    options, formats = step.options, named(step.options.formats)
    flags = {"inputs": ",".join(options.inputs), "outputs": ",".join(options.outputs)}
    by_its_graph = any(flags.values()) or not step.job.built_in
    examples = _examples(step, by_its_graph)
    choice = _trained.choose(step, by_its_graph)
    splits = ["auto", "train"] if "tflite-int8" in formats else ["auto"]
    ships_data = not by_its_graph and _trained.select_data(step, choice, splits)
    if _trained.only_checks(step):
        return False
    one_off = OneOff(step)
    flags |= {"samples": options.samples, "tolerance": options.tolerance}
    flags |= {"mode": "exporting", "formats": ",".join(formats), "by_its_graph": str(by_its_graph)}
    if ships_data:
        flags["dataset_dir"] = one_off.send("data")
    if examples:
        flags["examples"] = f"{one_off.put({'examples': examples})}/examples"
    with tempfile.TemporaryDirectory() as scratch:
        out, failure = one_off.attempt(flags | _trained.checkpoint_flag(step, one_off, choice), Path(scratch))
        if failure and not (out / "model.json").exists():
            raise failure
        made, folder = _trained.results(step, choice, out / "model.json"), step.results.folder / "export"
        whole = place(made, out, folder)
    _trained.deliver(step, whole, folder / "model.json", model_results.exports(made))
    if failure:
        raise failure
    return True


def named(given: Sequence[str]) -> list[str]:
    """Formats as people spell them, with commas or one at a time."""
    known = {re.sub("[-_]", "", name): name for name in FORMATS}
    formats = []
    for word in re.findall(r"[^\s,]+", ",".join(given)) or [""]:
        if not (name := known.get(re.sub("[-_]", "", word.lower()))):
            raise UserError(f"--format: there is no {word!r}. {suggest(word, FORMATS)}")
        formats.append(name)
    return formats


def place(made: Document, out: Path, folder: Path) -> Document:
    """A folder holds one model, in all the formats asked for so far. Returns its model.json."""
    earlier: Document = {}
    with suppress(OSError, ValueError, TypeError):
        earlier = dict(json.loads((folder / "model.json").read_bytes()))
    if any(
        earlier.get(key) != made[key] for key in ("format", "digest", "inputs", "outputs", "preprocessing")
    ):
        if folder.is_dir() and any(folder.iterdir()):
            step = earlier.get("global_step")
            aside = move_aside(folder, f"step-{step}" if isinstance(step, int) else "earlier")
            events.say("Export", f"Moved the exports of another checkpoint to {shown(aside)}/")
        earlier = {}
    folder.mkdir(parents=True, exist_ok=True)
    for new in out.iterdir():
        if new.name != "model.json":
            shutil.rmtree(folder / new.name, ignore_errors=True)
            shutil.move(new, folder / new.name)
    kept = {
        name: each for name, each in earlier.get("exports", {}).items() if (folder / each["file"]).exists()
    }
    return {**made, "exports": kept | made["exports"]}


def _examples(step: Step, by_its_graph: bool) -> Path | None:
    if not step.options.examples:
        return None
    path = Path(step.options.examples).expanduser()
    if not by_its_graph:
        raise UserError(
            "--examples goes with --inputs and --outputs. This job's own data is used; leave it out."
        )
    if not path.is_file():
        raise UserError(
            f"--examples: there is no file {path}. Name an .npy or .npz file of the model's inputs."
        )
    return path
