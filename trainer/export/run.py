"""The mode `exporting`: write each format, load it again, and compare it with the checkpoint."""

from __future__ import annotations

import logging
import shutil
from pathlib import Path
from typing import Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from _tfherd_shared.files import write_json
from trainer._base.errors import CannotTrain
from trainer._evaluation.trained import Arrays, Batch, Progress, Trained
from trainer.export import comparison
from trainer.export.formats import FORMATS, Ends, Format

log = logging.getLogger(__name__)


def export(model: Trained, folder: Path, about: dict[str, Any]) -> None:
    """model.json begins with `about`. A format that fails does not keep the others from being written."""
    if not tf.__version__.startswith("1.14."):
        raise CannotTrain(
            f"Exports are written by TensorFlow 1.14, and this is {tf.__version__}. Unset tfherd_python."
        )
    names = list(dict.fromkeys(model.flags.formats.split(",")))
    for unknown in set(names) - set(FORMATS):
        raise CannotTrain(f"There is no format {unknown!r}. Choose from: {', '.join(FORMATS)}.")
    batches = list(_first(model, "auto"))
    exports, failures = {}, []
    for name in names:
        path = folder / FORMATS[name].file
        _remove(path)
        try:
            exports[name] = _export(model, FORMATS[name], path, batches)
        except CannotTrain as problem:
            _remove(path)
            failures.append(f"Cannot export as {name}. {problem}")
        else:
            log.info("wrote %s: %s", path.name, exports[name]["check"])
    if exports:
        origin = {**about, "digest": model.source.digest, "tensorflow": tf.__version__}
        ends = _described(Ends.of(model, takes_text=False))
        write_json(folder / "model.json", {**origin, **ends, **model.describe(folder), "exports": exports})
    if failures:
        raise CannotTrain(" ".join(failures))


def _export(model: Trained, form: Format, path: Path, batches: list[Batch]) -> dict[str, Any]:
    ends = Ends.of(model, form.takes_text)

    def taken_by_the_export(batch: Batch) -> Arrays:
        return dict(model.run(batch.inputs, ends.inputs))

    def calibration() -> Iterator[Arrays]:
        progress = Progress(model.flags.samples)
        size = next(iter(ends.inputs.values())).shape.as_list()[0] or 1
        for inputs in map(taken_by_the_export, _first(model, "train")):
            for start in range(0, _rows(inputs), size):
                yield {name: value[start : start + size] for name, value in inputs.items()}
                progress.add(size)

    if not (form.is_exact or model.has_real_examples):
        raise CannotTrain("It is calibrated on real inputs. Give some with --examples FILE.npy.")
    run = form.write(model, ends, path, calibration)
    progress = Progress(sum(_rows(batch.inputs) for batch in batches))
    expected, found = [], []
    for batch in batches:
        expected.append(model.run(batch.inputs, ends.outputs))
        found.append(run(taken_by_the_export(batch)))
        progress.add(_rows(batch.inputs))
    truth = [row for batch in batches if batch.truth is not None for row in batch.truth]
    compare = comparison.exactly if form.is_exact else comparison.roughly
    check = compare(model, _joined(expected), _joined(found), truth)
    size = sum(each.stat().st_size for each in [path, *path.rglob("*")] if each.is_file())
    batch_size = 1 if path.suffix == ".tflite" else None
    return {"file": form.file, "bytes": size, **_described(ends, batch_size), "check": check}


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


def _described(ends: Ends, batch_size: int | None = None) -> dict[str, Any]:
    def shape(tensor: Any) -> Any:
        sizes = tensor.shape.as_list() if tensor.shape.ndims is not None else None
        return sizes and [sizes[0] or batch_size, *sizes[1:]]

    return {
        side: [
            {
                "key": key,
                "name": names[key].rpartition(":0")[0] or names[key],
                "shape": shape(each),
                "dtype": each.dtype.name,
            }
            for key, each in tensors.items()
        ]
        for side, tensors, names in zip(("inputs", "outputs"), ends, ends.exported_names())
    }


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    elif path.exists():
        path.unlink()
