"""`predict`: try a checkpoint on the user's files, on the chief's host."""

import os
import shutil
import tempfile
from pathlib import Path

from _tfherd_shared.records import Document
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._context.step import HostStep
from tfherd._data import listing, unlabelled
from tfherd._data.data_folder import Finding
from tfherd._report import drawn_boxes, model_results
from tfherd._steps import _trained
from tfherd._steps._one_off import OneOff
from tfherd._steps._trained import Choice

_FOLDER = "predictions"  # for drawn boxes and large outputs


def predict(step: HostStep) -> bool:
    choice = _trained.choose(step)
    paths = [Path(name).expanduser() for name in step.options.files]
    if _trained.only_checks(step):
        return False
    with tempfile.TemporaryDirectory() as scratch:
        on_files = _on_pictures if choice.kind in ("classifier", "ssd") else _on_any_files
        results, skipped = on_files(step, choice, paths, Path(scratch))
        if results.get("predictions"):
            _deliver(step, {**results, "skipped": skipped}, Path(scratch, _FOLDER))
    if skipped or not results:
        raise UserError(model_results.unlabelled(skipped))
    return True


def _on_pictures(
    step: HostStep, choice: Choice, paths: list[Path], scratch: Path
) -> tuple[Document, list[Finding]]:
    records = scratch / "test.tfrecords"
    files, skipped = unlabelled.write(paths, records, choice.about["size"], choice.about["channels"])
    if not files:
        return {}, skipped
    one_off = OneOff(step)
    flags = {"split": "test", "dataset_dir": one_off.put({records.name: records})}
    results = _run(step, one_off, choice, flags, scratch)
    answers = list(zip(files, results["predictions"], strict=True))
    if choice.kind == "ssd":
        results["predictions"] = drawn_boxes.draw_all(answers, scratch / _FOLDER)
    else:
        results["predictions"] = [{"file": file, **top[0], "top5": top} for file, top in answers]
    return results, skipped


def _on_any_files(
    step: HostStep, choice: Choice, paths: list[Path], scratch: Path
) -> tuple[Document, list[Finding]]:
    """They travel as they are, since only the model's own code knows how to read them."""
    given, files, skipped = listing.expanded(paths), {}, []
    for number, file in enumerate(given):
        if file.is_file() and os.access(file, os.R_OK):
            files[f"{number:09d}/{file.name}"] = file
        else:
            skipped.append(
                {"file": str(file), "reason": "not a readable file" if file.exists() else "missing"}
            )
    if not files:
        return {}, skipped
    one_off = OneOff(step)
    results = _run(step, one_off, choice, {"files": one_off.put(files)}, scratch)
    answers = [
        {**each, "file": str(given[int(each["file"].partition("/")[0])])} for each in results["predictions"]
    ]
    skipped += [{"file": each["file"], "reason": each["problem"]} for each in answers if "problem" in each]
    return {**results, "predictions": [each for each in answers if "problem" not in each]}, skipped


def _run(step: HostStep, one_off: OneOff, choice: Choice, flags: dict[str, str], scratch: Path) -> Document:
    out = one_off.run(
        {"mode": "predicting", **flags, **_trained.checkpoint_flag(step, one_off, choice)}, scratch
    )
    if (out / _FOLDER).is_dir():
        (out / _FOLDER).rename(scratch / _FOLDER)
    return _trained.results(step, choice, out / "predictions.json")


def _deliver(step: HostStep, results: Document, made: Path) -> None:
    folder = step.results.folder / _FOLDER
    shutil.rmtree(folder, ignore_errors=True)  # it belongs to the predictions.json that is replaced
    _trained.deliver(step, results, folder.with_suffix(".json"), model_results.predictions(results))
    if made.is_dir():
        shutil.move(made, folder)
        events.say("", f"{shown(folder)}/")
        _trained.link_from_the_sweep(step, _FOLDER)
