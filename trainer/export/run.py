"""The mode `exporting`: write each format, load it again, and compare it with the checkpoint."""

from __future__ import annotations

import logging
import shutil
import time
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Iterable, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from _tfherd_shared.files import write_json
from trainer._base.errors import CannotTrain, users_code
from trainer._data import dataset
from trainer._evaluation.trained import Arrays, Batch, Progress, Trained
from trainer.export import _samples, comparison
from trainer.export._ends import Ends, batch_size
from trainer.export._tflite import Interpreted
from trainer.export.formats import FORMATS, Format

log = logging.getLogger(__name__)

_MOST_SECONDS_COMPARING = 600  # 1.14 has slow int8 kernels: SSD300 takes two minutes for a picture


def export(model: Trained, folder: Path, about: dict[str, Any]) -> None:
    """model.json begins with `about`. A format that fails does not keep the others from being written."""
    if not tf.__version__.startswith("1.14."):
        raise CannotTrain(
            f"Exports are written by TensorFlow 1.14, and this is {tf.__version__}. Unset tfherd_python."
        )
    names = list(dict.fromkeys(model.flags.formats.split(",")))
    for unknown in set(names) - set(FORMATS):
        raise CannotTrain(f"There is no format {unknown!r}. Choose from: {', '.join(FORMATS)}.")
    if model.flags.decode and about["kind"] != "ssd":
        raise CannotTrain("--decode is for the built-in detectors, and this model is none. Leave it out.")
    if model.flags.decode and not any(name.startswith("tflite") for name in names):
        raise CannotTrain("--decode is for TFLite. Add --format tflite, or one of its int8 forms.")
    needed = ["tf2onnx", "onnxruntime"] * ("onnx" in names) + ["flatbuffers"] * model.flags.decode
    for lacking in (package for package in needed if not find_spec(package)):
        raise CannotTrain(
            f"This Python lacks {lacking}. Install it; for `tfherd python`, run `tfherd build JOB --export`."
        )
    batches = _to_check_on(model)
    exports, failures = {}, []
    for name in names:
        form = FORMATS[name]
        if model.flags.decode and name.startswith("tflite"):
            name, form = f"{name}-decoded", form._replace(file=form.file.replace(".", "-decoded."))
        path = folder / form.file
        _remove(path)
        try:
            with users_code("TensorFlow 1.14 fails on this model"):
                exports[name] = _export(model, name, form, path, batches)
        except CannotTrain as problem:
            _remove(path)
            failures.append(f"Cannot export as {name}. {problem}")
        else:
            log.info("wrote %s: %s", path.name, exports[name]["check"])
    if exports:
        origin = {**about, "digest": model.source.digest, "tensorflow": tf.__version__}
        ends = Ends.of(model, takes_text=False)
        examples = _one_by_one(model, ends, _to_calibrate_on(model, batches))
        files = _samples.write_the_rest(model, folder, batches[0].inputs, examples)
        described = {**origin, **ends.described(), **model.describe(folder), **files}
        write_json(folder / "model.json", {**described, "exports": exports})
    if failures:
        raise CannotTrain("\n".join(failures))


def _export(model: Trained, name: str, form: Format, path: Path, batches: list[Batch]) -> dict[str, Any]:
    ends = Ends.of(model, form.takes_text)
    if not (form.is_exact or model.has_real_examples):
        raise CannotTrain("It is calibrated on real inputs. Give some with --examples FILE.npy.")
    run = form.write(model, ends, path, lambda: _one_by_one(model, ends, _first(model, "train")))
    progress = Progress(sum(_rows(batch.inputs) for batch in batches))
    size = batch_size(next(iter(ends.inputs.values())))
    expected, found, began = [], [], time.monotonic()
    truth: list[Any] = []
    for batch in _split(batches, size) if isinstance(run, Interpreted) else batches:
        expected.append(model.run(batch.inputs, ends.outputs))
        found.append(run(dict(model.run(batch.inputs, ends.inputs))))
        truth += [] if batch.truth is None else list(batch.truth)
        progress.add(_rows(batch.inputs))
        if time.monotonic() - began > _MOST_SECONDS_COMPARING:
            break
    if name.endswith("-decoded"):
        check = comparison._decoded(model, _joined(expected), _joined(found), truth, form.is_exact)
    else:
        compare = comparison.exactly if form.is_exact else comparison.roughly
        check = compare(model, _joined(expected), _joined(found), truth)
    stored = sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file())
    described = (run if isinstance(run, Interpreted) else ends).described()
    sample = next(_one_by_one(model, ends, batches))
    answer = found[0] if isinstance(run, Interpreted) else run(sample)
    _samples.write_sample(path.parent, name, described, sample, answer)
    return {"file": form.file, "bytes": stored, **described, "check": check}


def _split(batches: Iterable[Batch], size: int) -> Iterator[Batch]:
    for inputs, truth in batches:
        for rows in (slice(start, start + size) for start in range(0, _rows(inputs), size)):
            yield Batch({name: x[rows] for name, x in inputs.items()}, None if truth is None else truth[rows])


def _one_by_one(model: Trained, ends: Ends, batches: Iterable[Batch]) -> Iterator[Arrays]:
    """As the export takes them."""
    size = batch_size(next(iter(ends.inputs.values())))
    return (model.run(batch.inputs, ends.inputs) for batch in _split(batches, size))


def _to_check_on(model: Trained) -> list[Batch]:
    """By the labels of other classes, checkpoint and export would both guess, and any export would pass."""
    if model.flags.decode:  # only mAP can judge it
        dataset.check_classes(model.folder, model._classes)
    is_unlabelled = model._classes and dataset.has_other_classes(model.folder, model._classes)
    return [Batch(inputs, None if is_unlabelled else truth) for inputs, truth in _first(model, "auto")]


def _to_calibrate_on(model: Trained, tested: list[Batch]) -> list[Batch]:
    """A float export does not need the training data to be here."""
    with suppress(CannotTrain, tf.errors.OpError):
        return list(_first(model, "train"))
    return tested


def _first(model: Trained, split: str) -> Iterator[Batch]:
    left = model.flags.samples
    for inputs, truth in model.batches(split):
        fixed = any(tensor.shape.ndims and tensor.shape.as_list()[0] for tensor in model.inputs.values())
        rows = slice(None if fixed else left)
        yield Batch(
            {name: value[rows] for name, value in inputs.items()}, None if truth is None else truth[rows]
        )
        left -= _rows(inputs)
        if left <= 0:
            return


def _rows(arrays: Arrays) -> int:
    return len(next(iter(arrays.values())))


def _joined(parts: list[Arrays]) -> Arrays:
    """Batches of sequences may differ in length."""

    def join(arrays: list[Any]) -> Any:
        alike = len({each.shape[1:] for each in arrays}) == 1
        return np.concatenate(arrays if alike else [each.ravel() for each in arrays])

    return {name: join([np.atleast_1d(part[name]) for part in parts]) for name in parts[0]}


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()
