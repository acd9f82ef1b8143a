"""Run the model in this folder. It needs no tfherd; README.md says what to install.

python run.py                    check the model against its sample
python run.py FILE               answer for a picture, a text file, or an .npy or .npz file of inputs
python run.py --model NAME ...   use another of the folder's model files
"""

from __future__ import annotations

import argparse
import json
import re
import sys
from pathlib import Path
from typing import Any, Callable, List

import numpy as np

HERE = Path(__file__).parent
ABOUT = json.loads((HERE / "model.json").read_bytes())
Model = Callable[[List[Any]], List[Any]]  # inputs and outputs, in the order of model.json


def load(export: dict[str, Any]) -> Model:
    path = str(HERE / export["file"])
    inputs, outputs = ([end["name"] for end in export[side]] for side in ("inputs", "outputs"))
    if path.endswith(".onnx"):
        import onnxruntime

        runtime = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        return lambda values: list(runtime.run(outputs, dict(zip(inputs, values))))
    if path.endswith(".tflite"):
        from ai_edge_litert.interpreter import Interpreter

        interpreter = Interpreter(path)
        interpreter.allocate_tensors()

        def invoke(values: list[Any]) -> list[Any]:
            for detail, value in zip(interpreter.get_input_details(), values):
                interpreter.set_tensor(detail["index"], value)
            interpreter.invoke()
            return [interpreter.get_tensor(detail["index"]) for detail in interpreter.get_output_details()]

        return invoke
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default():
        session = tf.Session()
        if path.endswith(".pb"):
            tf.import_graph_def(tf.GraphDef.FromString(Path(path).read_bytes()), name="")
        else:
            tf.saved_model.load(session, ["serve"], path)
    inputs, outputs = ([x if ":" in x else f"{x}:0" for x in side] for side in (inputs, outputs))
    return lambda values: list(session.run(outputs, dict(zip(inputs, values))))


def answer(export: dict[str, Any], model: Model, values: list[Any]) -> dict[str, Any]:
    """An integer input or output stands for the real value (integer - zero_point) * scale."""
    stored = []
    for end, value in zip(export["inputs"], values):
        if "scale" in end:
            limits = np.iinfo(end["dtype"])
            value = np.round(value / end["scale"] + end["zero_point"]).clip(limits.min, limits.max)
        stored.append(np.asarray(value, object if end["dtype"] == "string" else end["dtype"]))
    return {
        end["key"]: (np.float32(value) - end["zero_point"]) * end["scale"] if "scale" in end else value
        for end, value in zip(export["outputs"], model(stored))
    }


def check(export: dict[str, Any], model: Model, is_rough: bool = False) -> None:
    """Float must match closely. In int8 and float16, each runtime rounds in its own way."""
    if "sample" not in export["inputs"][0]:
        sys.exit(f"{export['file']} has no sample, as an older tfherd wrote it. Export that format again.")
    found = answer(export, model, [np.load(HERE / end["sample"]) for end in export["inputs"]])
    expected = {end["key"]: np.load(HERE / end["sample"]) for end in export["outputs"]}
    if "count" in found and ABOUT["kind"] == "ssd":  # boxes of nearly the same score may change places
        nearest = np.abs(found["boxes"][0] - expected["boxes"][0, 0]).max(axis=1).argmin()
        found = {key: found[key][0, nearest] for key in ("boxes", "classes", "scores")}
        expected = {key: expected[key][0, 0] for key in found}
    errors: list[Any] = [0.0]
    for key, value in expected.items():
        given = np.asarray(found[key]).astype(value.dtype).reshape(value.shape)
        is_float = value.dtype.kind == "f"
        errors.append(
            np.abs(given - value).max() / max(1, np.ptp(value)) if is_float else np.any(given != value)
        )
    error, allowed = float(np.max(errors)), 0.1 if is_rough or "int8" in export["file"] else 1e-3
    print(f"{export['file']}: the largest error is {error:.2g} of the outputs' range; {allowed:g} is allowed")
    sys.exit(0 if error <= allowed else 1)


def read(path: Path, export: dict[str, Any]) -> list[Any]:
    """The inputs, with a row for each example."""
    how, ends = ABOUT["preprocessing"], export["inputs"]
    if path.suffix in (".npy", ".npz"):
        loaded = np.load(path)
        named = (
            {key: loaded[key] for key in loaded if key != "labels"} if path.suffix == ".npz" else {"": loaded}
        )
        values = [named[end["key"]] for end in ends] if len(named) > 1 else list(named.values())
        return [x[None] if len(end["shape"] or ()) > x.ndim else x for end, x in zip(ends, values)]
    if "resize" in how:
        from PIL import Image, ImageOps

        picture = (
            ImageOps.exif_transpose(Image.open(path)).convert("RGB").resize(how["resize"], 2)
        )  # bilinear
        return [
            np.atleast_3d(np.array(picture.convert("RGB" if how["channels"] == "RGB" else "L"), "f"))[None]
        ]
    if ends[0]["dtype"] == "string":
        return [[path.read_text("utf-8-sig")]]
    if "vocabulary" not in how:
        sys.exit(f"{path}: this model takes .npy and .npz files. Prepare the inputs as for training.")
    known = {x: row for row, x in enumerate((HERE / how["vocabulary"]).read_text("utf-8").split("\n")[:-1])}
    tokens = re.findall(how["token_pattern"], path.read_text("utf-8-sig").lower())[: how["max_tokens"]]
    ids = [known[x] if x in known else len(known) + fingerprint(x) % how["oov_buckets"] for x in tokens]
    return [[ids + [how["padding_id"]] * (how["max_tokens"] - len(ids))]]


def fingerprint(token: str) -> int:
    import farmhash

    return int(farmhash.Fingerprint64(token))


def objects(found: dict[str, Any], least: float) -> list[tuple[float, int, Any]]:
    """Each has a score, a label from 1, and its left, top, right and bottom as shares of the picture."""
    if "count" in found:
        rows = zip(
            found["scores"][0], found["classes"][0].astype(int) + 1, found["boxes"][0][:, [1, 0, 3, 2]]
        )
        return [row for row in list(rows)[: int(found["count"][0])] if row[0] >= least]
    how, scores = ABOUT["postprocessing"], found["probabilities"][0]
    defaults, offsets = np.loadtxt(HERE / how["default_boxes"]), found["offsets"][0] * how["variances"]
    middles, sides = (
        defaults[:, :2] + offsets[:, :2] * defaults[:, 2:],
        defaults[:, 2:] * np.exp(offsets[:, 2:]),
    )
    boxes = np.hstack([middles - sides / 2, middles + sides / 2]).clip(0, 1)
    kept: list[tuple[float, int, Any]] = []
    for row, label in sorted(
        np.add(np.argwhere(scores[:, 1:] >= least), (0, 1)), key=lambda at: -scores[tuple(at)]
    ):
        if all(other != label or overlap(boxes[row], box) <= how["nms_overlap"] for _, other, box in kept):
            kept.append((scores[row, label], label, boxes[row]))
    return kept


def overlap(one: Any, other: Any) -> float:
    common = np.prod((np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0))
    return float(common / (np.prod(one[2:] - one[:2]) + np.prod(other[2:] - other[:2]) - common + 1e-12))


def show(found: dict[str, Any], least: float) -> None:
    labels = ABOUT["labels"] or []
    for score, label, box in objects(found, least) if ABOUT["kind"] == "ssd" else ():
        print(f"{score:6.1%}  {labels[label]}  {' '.join(f'{side:.3f}' for side in box.clip(0, 1))}")
    for key, value in found.items() if ABOUT["kind"] != "ssd" else ():
        if value.shape == (1, len(labels)):
            print("\n".join(f"{value[0, x]:7.4f}  {labels[x]}" for x in np.argsort(-value[0])[:5]))
        else:
            print(key, value[0])


def chosen(file: str) -> dict[str, Any]:
    by_file = {export["file"]: export for export in ABOUT["exports"].values()}
    if Path(file).name not in by_file:
        sys.exit(f"There is no model {file} here. Choose from: {', '.join(by_file)}.")
    return dict(by_file[Path(file).name])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", nargs="?", type=Path)
    parser.add_argument("--model", default=list(ABOUT["exports"].values())[-1]["file"])
    parser.add_argument("--min-score", type=float, default=0.5, help="of a detector's boxes")
    given = parser.parse_args()
    export = chosen(given.model)
    if not given.file:
        check(export, load(export))
    model, values = load(export), [np.asarray(each) for each in read(given.file, export)]
    size = (export["inputs"][0]["shape"] or [1])[0] or 1  # a fixed batch is filled with copies
    for row in range(len(values[0])):
        found = answer(export, model, [each[[row] * size] for each in values])
        show({key: np.atleast_1d(value)[:1] for key, value in found.items()}, given.min_score)


if __name__ == "__main__":
    try:
        main()
    except (ImportError, OSError, ValueError, KeyError) as error:
        sys.exit(f"{type(error).__name__}: {error}. README.md says what this model needs.")
