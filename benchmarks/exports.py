"""Export every built-in model in every format, and open the files in today's OpenCV and LiteRT."""

import argparse
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from benchmarks.deploying import PROGRAM, Run
from tfherd._report.status import table
from tfherd._steps.export import FORMATS

_BRIEF = {"max_steps": 40, "batch_size": 8}
_MODELS: dict[str, tuple[str, dict[str, object]]] = {
    **{
        net: ("mnist", {**_BRIEF, "net": net})
        for net in ("mnist_cnn", "squeezenet", "mobilenet", "mobilenetv2", "resnet18", "resnet50")
    },
    **{job: (job, {"epochs": 1}) for job in ("keras-mlp", "keras-autoencoder", "keras-xception")},
    "textcnn": ("textcnn", {}),
    "ssd_light": ("ssd", {"epochs": 5}),
    **{
        f"{net}-pretrained": ("mnist", {**_BRIEF, "net": net, "pretrained": "true", "freeze": "backbone"})
        for net in ("mobilenetv2", "resnet18")
    },
    "ssd_mobilenetv2": ("ssd-pretrained", {"epochs": 2}),
    "ssd300": ("ssd", {"net": "ssd300", "epochs": 0, "max_steps": 1, "batch_size": 1, "lr": 1e-4}),
}
_SAMPLES = 20


def measure(run: Run) -> list[str]:
    run.do("deploy", "--fresh")
    cells = []
    for name in FORMATS:
        words = run.words("export", f"--format={name}", f"--samples={_SAMPLES}")
        done = subprocess.run(
            [PROGRAM, *words], stdout=sys.stderr, stderr=subprocess.PIPE, text=True, check=False
        )
        if done.returncode:
            print(done.stderr, file=sys.stderr)
            cells.append("refused")
        else:
            cells.append(f"{run.read('export/model.json')['exports'][name]['check']['difference']:.0e}")
    run.do("clean", "--force")
    return cells + _elsewhere(run)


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
    parser = argparse.ArgumentParser("python -m benchmarks.exports", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=_MODELS, default=list(_MODELS), metavar="MODEL")
    parser.add_argument("-i", "--inventory", type=Path, required=True)
    given, rows = parser.parse_args(), []
    for name in given.only:
        job, args = _MODELS[name]
        rows.append([name, *measure(Run(f"exports-{name}", job, given.inventory, None, args))])
        print(*rows[-1], sep="  ", file=sys.stderr)
    print(table(("MODEL", *FORMATS, "OpenCV", "int8 in LiteRT"), rows))


if __name__ == "__main__":
    main()
