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
from tfherd._base.cache import write_whole
from tfherd._base.errors import UserError, suggest
from tfherd._base.paths import shown
from tfherd._context.step import HostStep
from tfherd._planning import render
from tfherd._report import model_results
from tfherd._results.folder import move_aside
from tfherd._steps import _trained
from tfherd._steps._one_off import OneOff

FORMATS = ("pb", "saved_model", "tflite", "tflite-int8", "tflite-int8-io", "tflite-uint8-io", "onnx")
_SAMPLES = "samples"  # it has a folder for each format


def export(step: HostStep) -> bool:
    options, formats = step.options, named(step.options.formats)
    flags = {"inputs": ",".join(options.inputs), "outputs": ",".join(options.outputs)}
    by_its_graph = any(flags.values()) or not step.job.built_in
    choice = _trained.choose(step, by_its_graph)
    examples = _trained.examples(step, choice)
    needs_train = any("int8" in name for name in formats) or _has_train(step)
    splits = ["auto", "train"] if needs_train else ["auto"]
    ships_data = _trained.select_data(step, choice, splits)
    if _trained.only_checks(step):
        return False
    one_off = OneOff(step, _with_the_export_layer="onnx" in formats or options.decode)
    flags |= {"samples": options.samples, "tolerance": options.tolerance, "decode": str(options.decode)}
    flags |= {"mode": "exporting", "formats": ",".join(formats), "by_its_graph": str(by_its_graph)}
    if ships_data:
        flags["dataset_dir"] = one_off.send("data")
    flags |= _trained.examples_flag(one_off, examples)
    with tempfile.TemporaryDirectory() as scratch:
        out, failure = one_off.attempt(flags | _trained.checkpoint_flag(step, one_off, choice), Path(scratch))
        if failure and not (out / "model.json").exists():
            raise failure
        made, folder = _trained.results(step, choice, out / "model.json"), step.results.folder / "export"
        whole = place(made, out, folder)
    _trained.deliver(step, whole, folder / "model.json", model_results.exports(made))
    write_whole(folder / "README.md", _readme(whole).encode())
    events.say("", f"{shown(folder / 'README.md')}  how to run it, and the commands for chip makers' tools")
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
    for new in [*out.iterdir(), *out.glob(f"{_SAMPLES}/*")]:
        if new.name not in ("model.json", _SAMPLES):
            target = folder / new.relative_to(out)
            shutil.rmtree(target, ignore_errors=True)
            target.parent.mkdir(exist_ok=True)
            shutil.move(new, target)
    kept = {
        name: each for name, each in earlier.get("exports", {}).items() if (folder / each["file"]).exists()
    }
    return {**made, "exports": kept | made["exports"]}


def _readme(model: Document) -> str:
    files = [each["file"] for each in model["exports"].values()]
    in_int8 = sorted((file for file in files if "int8" in file), key=lambda file: "-int8-io" not in file)
    sample = model.get("sample") or [*model["exports"].values()][-1]["inputs"][0].get("sample", "FILE")
    template = render.templates().get_template("export.md.j2")
    return str(template.render(model=model, files=files, for_a_chip="".join(in_int8[:1]), sample=sample))


def _has_train(step: HostStep) -> bool:
    """For the calibration examples of a float export, if sending them costs nothing."""
    root = step.data_folder() if step.found.run.record and step.job.built_in else None
    return bool(root and (root / "train.tfrecords").is_file())
