"""What lets an export's folder stand alone: scripts, a sample for each file, and examples to calibrate on."""

from __future__ import annotations

import itertools
import shutil
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from trainer._evaluation.trained import Arrays, Trained

SAMPLES, _CALIBRATION = "samples", "calibration"
_MOST_TO_CALIBRATE_ON = 100


def write_sample(folder: Path, name: str, described: dict[str, Any], inputs: Arrays, outputs: Arrays) -> None:
    """Each input and output in `described` gets the path of its file."""
    (folder / SAMPLES / name).mkdir(parents=True, exist_ok=True)
    for side, word, values in (("inputs", "input", inputs), ("outputs", "expected", outputs)):
        for number, end in enumerate(described[side]):
            end["sample"] = f"{SAMPLES}/{name}/{word}-{number}.npy"
            np.save(folder / end["sample"], _without_objects(values[end["key"]]))


def write_the_rest(model: Trained, folder: Path, first: Arrays, examples: Iterator[Arrays]) -> dict[str, Any]:
    """Returns entries for model.json."""
    for script in ("run.py", "tools.py"):
        shutil.copyfile(Path(__file__).with_name("_scripts") / script, folder / script)
    value, told = next(iter(first.values()))[0], {}
    if model._input_range:
        told["sample"] = _saved(model, value[None], folder / "sample")
    elif isinstance(value, bytes) and model.numeric_inputs:
        told["sample"] = "sample.txt"
        (folder / "sample.txt").write_bytes(b" ".join(value.split()) + b"\n")
    if not model.has_real_examples:
        return told
    (folder / _CALIBRATION).mkdir(exist_ok=True)
    lines = [
        " ".join(
            _saved(model, value, folder / _CALIBRATION / f"{row:03d}-{number}")
            for number, value in enumerate(example.values())
        )
        for row, example in enumerate(itertools.islice(examples, _MOST_TO_CALIBRATE_ON))
    ]
    (folder / _CALIBRATION / "list.txt").write_text("".join(f"{line}\n" for line in lines))
    return {**told, "calibration": f"{_CALIBRATION}/list.txt"}


def _saved(model: Trained, batch: Any, stem: Path) -> str:
    """Returns the file's name. Pixels are a picture, which is what the makers' tools read."""
    if not (model._input_range and find_spec("PIL")):  # a Python of the user's own may lack it
        np.save(stem, _without_objects(batch))
        return f"{stem.name}.npy"
    from PIL import Image

    pixels = batch[0].astype(np.uint8)
    Image.fromarray(pixels if pixels.shape[2] == 3 else pixels[..., 0]).save(f"{stem}.png")
    return f"{stem.name}.png"


def _without_objects(values: Any) -> Any:
    """So that reading it needs no pickle."""
    array = np.asarray(values)
    if array.dtype != object:
        return array
    return np.reshape([x.encode() if isinstance(x, str) else x for x in array.flat], array.shape)
