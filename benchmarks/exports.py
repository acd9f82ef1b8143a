"""Export every built-in model in every format, and try the files in other runtimes and chip makers' tools."""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

from benchmarks import makers
from benchmarks.deploying import PROGRAM, Run, tfherd
from tfherd._data import annotations, shapes
from tfherd._report.status import table
from tfherd._steps.export import FORMATS

# With smoothing, no answer is so near 1 that any error would vanish in it.
_BRIEF = {"max_steps": 150, "batch_size": 8, "steps_to_val": 150, "label_smoothing": 0.3}
_DEEP = {**_BRIEF, "max_steps": 3, "batch_size": 4, "optimizer": "sgd"}
_PRETRAINED = {**_BRIEF, "max_steps": 30, "pretrained": "true", "freeze": "backbone"}
_ONE_STEP = {"epochs": 0, "max_steps": 1, "batch_size": 1, "lr": 1e-4}
# The example job, changes to it, and the side of the pictures if they are to be of single shapes.
_MODELS: dict[str, tuple[str, dict[str, object], int]] = {
    "mnist_cnn": ("mnist", dict(_BRIEF), 0),
    **{
        net: ("mnist", {**_BRIEF, "net": net}, 64)
        for net in ("squeezenet", "mobilenet", "mobilenetv2", "resnet18")
    },
    "resnet50": ("mnist", {**_BRIEF, "net": "resnet50", "max_steps": 50}, 64),
    **{net: ("mnist", {**_DEEP, "net": net}, 64) for net in ("resnet101", "resnet152", "resnet200")},
    **{
        f"{net}-pretrained": ("mnist", {**_PRETRAINED, "net": net}, 224)
        for net in ("mobilenetv2", "resnet18")
    },
    **{job: (job, {"epochs": 1}, 0) for job in ("keras-mlp", "keras-autoencoder")},
    "keras-xception": ("keras-xception", {"epochs": 1, "epoch_batches": 20, "val_batches": 2}, 0),
    "textcnn": ("textcnn", {"max_steps": 200, "label_smoothing": 0.3}, 0),
    "ssd_light": ("ssd", {"epochs": 5}, 0),
    "ssd_mobilenetv2": ("ssd-pretrained", {"epochs": 2}, 0),
    "ssd300": ("ssd", {"net": "ssd300", **_ONE_STEP}, 0),
}
_SAMPLES, _PICTURES = 20, 60
_COLUMNS = ("MODEL", "REFUSED", "OpenCV", "int8 in LiteRT", *makers.TOOLS)


def measure(run: Run, is_a_detector: bool) -> list[list[str]]:
    """A detector has a second row, for its files with --decode."""
    run.do("deploy", "--fresh")
    folder, refused = run.results / "export", _export(run, FORMATS)
    rows = [[refused, *_elsewhere(run), *map(makers.results(folder).__getitem__, makers.TOOLS)]]
    if is_a_detector:
        folder.rename(tempfile.mkdtemp(dir=run.results, prefix="export.undecoded-"))
        refused = _export(run, ("tflite", "tflite-int8-io"), "--decode")
        rows.append([refused, "-", "-", *map(makers.results(folder).__getitem__, makers.TOOLS)])
    run.do("clean", "--force")
    return rows


def _export(run: Run, formats: tuple[str, ...], *options: str) -> str:
    """Returns the formats that were refused."""
    samples = 1 if run.args.get("net") == "ssd300" else _SAMPLES  # its int8 takes minutes for each
    words = run.words("export", f"--format={','.join(formats)}", f"--samples={samples}", *options)
    subprocess.run([PROGRAM, *words], stdout=sys.stderr, check=False)
    written = [name.removesuffix("-decoded") for name in run.read("export/model.json")["exports"]]
    return ", ".join(name for name in formats if name not in written) or "none"


def _single_shapes(scratch: Path, side: int) -> Path:
    """Colour pictures in three classes, as a camera's are."""
    if not (scratch / "photos").exists():
        shapes.write(scratch, _PICTURES)
        for xml in sorted(scratch.glob("Annotations/*.xml")):
            for number, each in enumerate(annotations.read(xml).objects):
                (scratch / "photos" / each.name).mkdir(parents=True, exist_ok=True)
                with Image.open(scratch / f"JPEGImages/{xml.stem}.jpg") as picture:
                    picture.crop(each.box).save(scratch / f"photos/{each.name}/{xml.stem}-{number}.png")
    if not (scratch / str(side)).exists():
        tfherd("prepare", "images", scratch / "photos", scratch / str(side), f"--size={side}")
    return scratch / str(side)


def _elsewhere(run: Run) -> list[str]:
    """How far OpenCV, and int8 in LiteRT, are from the float file in LiteRT, on one random input."""
    about, folder = run.read("export/model.json"), run.results / "export"
    (end,) = about["inputs"]
    highest = {"images": 255, "ids": 40}.get(end["key"], 1)
    example = (np.random.default_rng(0).random([1, *end["shape"][1:]]) * highest).astype(end["dtype"])

    def by_litert(name: str) -> list[np.ndarray]:
        interpreter = Interpreter(str(folder / name))
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], example)
        interpreter.invoke()
        return [interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details()]

    def by_opencv(name: str) -> list[np.ndarray]:
        net = cv2.dnn.readNetFromTensorflow(str(folder / name))
        net.setInput(example.transpose(0, 3, 1, 2).copy() if example.ndim == 4 else example)
        return list(net.forward([each["name"] for each in about["outputs"]]))

    cells = []
    for answer, name in ((by_opencv, "model.pb"), (by_litert, "model-int8.tflite")):
        try:
            pairs = zip(answer(name), by_litert("model.tflite"), strict=True)
            cells.append(f"{max(np.abs(one.ravel() - other.ravel()).max() for one, other in pairs):.0e}")
        except (cv2.error, ValueError, RuntimeError) as error:
            print(error, file=sys.stderr)
            cells.append("no")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser("make exports", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_MODELS, default=list(_MODELS), metavar="MODEL")
    parser.add_argument("-i", "--inventory", type=Path, required=True)
    given, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for name in given.only:
            job, args, side = _MODELS[name]
            data = _single_shapes(Path(scratch), side) if side else None
            found = measure(Run(f"exports-{name}", job, given.inventory, data, args), job.startswith("ssd"))
            for title, cells in zip((name, f"{name} --decode"), found, strict=False):
                rows.append([title, *cells])
                print(*rows[-1], sep=" | ", file=sys.stderr)
    print(table(_COLUMNS, rows))


if __name__ == "__main__":
    main()
