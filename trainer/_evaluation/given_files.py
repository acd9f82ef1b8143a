"""Predict on files with a model whose inputs are the user's own business."""

from __future__ import annotations

import logging
import re
from pathlib import Path
from typing import Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._base import own_code
from trainer._base.errors import CannotTrain, users_code
from trainer._evaluation import arrays, labelling
from trainer._evaluation.trained import Arrays, Progress, Trained

log = logging.getLogger(__name__)

_MOST_NUMBERS_LISTED = 100


def predict(model: Trained, classes: list[str]) -> list[dict[str, Any]]:
    """An entry for each example, with its `file`; or, for a file that cannot be used, its `problem`."""
    root = Path(model.flags.files)
    if not (model.flags.files and root.exists()):
        raise CannotTrain(
            f"--files is {model.flags.files!r}. Name a file to predict on, or a folder of them."
        )
    files = sorted(path for path in root.rglob("*") if path.is_file()) if root.is_dir() else [root]
    read = model.flags.read_fn and own_code.function(model.flags.read_fn, "read_fn")
    found: list[dict[str, Any]] = []
    progress = Progress(len(files))
    for file in files:
        name = str(file.relative_to(root)) if root.is_dir() else str(file)
        try:
            with users_code("it cannot be read"):
                inputs, places = _examples(file, model.inputs, read)
        except CannotTrain as problem:
            log.warning("%s: %s", name, problem)
            found.append({"file": name, "problem": str(problem)})
            continue
        for place, outputs in zip(places, _answers(model, inputs, len(places))):
            found.append({"file": name, **place, **_told(outputs, classes, model, len(found))})
        progress.add(1)
    return found


def _examples(file: Path, inputs: dict[str, Any], read: Any) -> tuple[Arrays, list[dict[str, Any]]]:
    """The inputs, and where in the file each example is."""
    if file.suffix.lower() in (".npy", ".npz"):
        batch = arrays.fitted(np.load(file), inputs)
        rows = len(next(iter(batch.values())))
        return batch, [{"row": row} for row in range(rows)] if rows != 1 else [{}]
    if read:
        return arrays.fitted(read(str(file)), inputs), [{}]
    if [tensor.dtype for tensor in inputs.values()] != [tf.string]:
        raise CannotTrain("it is no .npy or .npz file. For other files, give the job a read_fn.")
    lines = enumerate(file.read_text(encoding="utf-8-sig").split("\n"), 1)
    places: list[dict[str, Any]] = [{"line": number, "text": line} for number, line in lines if line.strip()]
    if not places:
        raise CannotTrain("it has no text.")
    return arrays.fitted(np.array([place["text"] for place in places], object), inputs), places


def _answers(model: Trained, inputs: Arrays, count: int) -> Iterator[Arrays]:
    for start in range(0, count, model.flags.batch_size):
        outputs = model.run(
            {name: value[start : start + model.flags.batch_size] for name, value in inputs.items()}
        )
        for rows in zip(*outputs.values()):
            yield dict(zip(outputs, map(np.asarray, rows)))


def _told(outputs: Arrays, classes: list[str], model: Trained, number: int) -> dict[str, Any]:
    """One example's outputs. Probabilities give its class, and what is large goes to a file."""
    told: dict[str, Any] = {"outputs": {}}
    for name, value in outputs.items():
        if value.dtype.kind in "OS":
            value = np.vectorize(lambda text: text.decode(errors="replace"), [object])(value)
        elif value.shape == (len(classes),) and value.min() >= 0 and abs(value.sum() - 1) < 1e-3:
            top = labelling.likeliest(value, classes)
            told.update(top[0], top5=top)
        if value.size <= _MOST_NUMBERS_LISTED or value.dtype == object:
            told["outputs"][name] = value.tolist()
        else:
            path = f"predictions/{number}-{re.sub(r'[^A-Za-z0-9_]', '_', name)}.npy"
            Path(model.flags.output_dir, path).parent.mkdir(exist_ok=True)
            np.save(Path(model.flags.output_dir, path), value)
            told["outputs"][name] = path
    return told
