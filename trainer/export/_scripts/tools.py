"""Run a model of this folder in a chip maker's tool, and check it against its sample. See README.md."""

from __future__ import annotations

import argparse
from typing import Any

import numpy as np
from run import ABOUT, HERE, Model, check, chosen

_ARENA_BYTES = 100_000_000  # more than any chip has; the interpreter then prints what it needs


def openvino(export: dict[str, Any], given: argparse.Namespace) -> Model:
    import openvino

    compiled = openvino.Core().compile_model(
        HERE / "openvino/model.xml", "CPU", {"INFERENCE_PRECISION_HINT": "f32"}
    )
    names = [end["name"] if ":" in end["name"] else f"{end['name']}:0" for end in export["outputs"]]
    return lambda values: list(map(compiled(values).__getitem__, names))


def micro(export: dict[str, Any], given: argparse.Namespace) -> Model:
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_file(str(HERE / export["file"]), arena_size=_ARENA_BYTES)

    def invoke(values: list[Any]) -> list[Any]:
        for number, value in enumerate(values):
            interpreter.set_input(value, number)
        interpreter.invoke()
        interpreter.print_allocations()
        return [interpreter.get_output(number) for number in range(len(export["outputs"]))]

    return invoke


def rknn(export: dict[str, Any], given: argparse.Namespace) -> Model:
    """It writes model.rknn. The graph has its own mean and scale, so RKNN is given none."""
    from rknn.api import RKNN

    tool = RKNN(verbose=given.verbose)
    tool.config(target_platform=given.chip, disable_rules=["fuse_pad_into_conv"])  # that rule crashes in 2.5
    examples = str(HERE / ABOUT["calibration"]) if given.int8 else None
    if (
        tool.load_tflite(str(HERE / export["file"]))
        or tool.build(do_quantization=given.int8, dataset=examples)
        or tool.export_rknn(str(HERE / "model.rknn"))
        or tool.init_runtime()  # with no target, this is the simulator
    ):
        raise SystemExit("RKNN could not convert the model. Its own lines above say why.")
    return lambda values: list(map(np.asarray, tool.inference(values)))


def main() -> None:
    tools = {tool.__name__: tool for tool in (openvino, micro, rknn)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=tools)
    parser.add_argument("model", help="the file that the tool is given")
    parser.add_argument("--chip", default="rk3588", help="for rknn")
    parser.add_argument("--int8", action="store_true", help="for rknn: quantise, on the calibration examples")
    parser.add_argument("--verbose", action="store_true", help="for rknn: list where each operation runs")
    given = parser.parse_args()
    export = chosen(given.model)
    check(export, tools[given.tool](export, given), is_rough=given.tool == "rknn")


if __name__ == "__main__":
    main()
