"""TFLite files: in float or int8, and perhaps with a detector's decoding."""

from __future__ import annotations

import re
import shlex
import sys
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.lite.python import convert
from tensorflow.lite.python.optimize.calibrator import Calibrator

from trainer._base.errors import CannotTrain, gist
from trainer._evaluation.trained import Arrays, Trained
from trainer.export import _detection, flatbuffer, graphs
from trainer.export._ends import Calibration, Ends, Runner, example_shapes, without_port
from trainer.export._isolation import isolated

# The program that TensorFlow installs names a Python that has since been moved.
_TOCO = f"{shlex.quote(sys.executable)} -m tensorflow.lite.toco.python.toco_from_protos"


def write_tflite(model: Trained, ends: Ends, path: Path, calibration: Calibration) -> Runner:
    return _written(_converted(model, ends, ends.frozen(model)), model, ends, path)


def write_int8(
    model: Trained, ends: Ends, path: Path, calibration: Calibration, _at_the_ends: Any = tf.float32
) -> Runner:
    """`_at_the_ends` is the type of its inputs and outputs. The detection operation takes floats."""
    for name, tensor in ends.inputs.items():
        if tensor.dtype != tf.float32:
            raise CannotTrain(
                f"TensorFlow 1.14 calibrates only float32 inputs, and {name} is {tensor.dtype.name}."
            )
    frozen, decodes = ends.frozen(model), model.flags.decode
    graphs.for_int8(frozen)
    in_float = _converted(model, ends, frozen)
    kept_as = np.uint8 if model._input_range else np.float32
    examples = [[each[name].astype(kept_as) for name in ends.inputs] for each in calibration()]
    if model._input_range:  # so that a pixel's int8 is its value less 128, however dark the examples are
        examples[0][0].flat[:2] = model._input_range

    def quantized() -> bytes:
        """All of it, since accelerators take no float operation."""
        types = (_at_the_ends, tf.float32 if decodes else _at_the_ends)
        in_turn = ([value.astype(np.float32) for value in each] for each in examples)
        return bytes(Calibrator(in_float).calibrate_and_quantize(lambda: in_turn, *types, allow_float=False))

    content = isolated(quantized, "TFLite 1.14 cannot quantise the model")
    return _written(flatbuffer.with_sound_biases(content), model, ends, path)


def _written(content: bytes, model: Trained, ends: Ends, path: Path) -> Runner:
    path.write_bytes(_detection.appended(content, model) if model.flags.decode else content)
    return Interpreted(path, ends, model.flags.decode)


def _converted(model: Trained, ends: Ends, frozen: Any) -> bytes:
    if graphs.has_branches(frozen):
        raise CannotTrain(
            "TFLite 1.14 has no loops or branches, and the model has some, as recurrent layers do."
        )
    for name, tensor in ends.inputs.items():
        if tensor.dtype == tf.string:
            raise CannotTrain(
                f"TFLite needs numbers, and {name} is text. Name an input after the text's lookup."
            )
    names = ends.exported_names()
    shapes = {without_port(names[0][key]): shape for key, shape in example_shapes(model, ends).items()}
    for node in (node for node in frozen.node if node.name in shapes):
        node.attr["shape"].shape.CopyFrom(tf.TensorShape(shapes[node.name]).as_proto())
    _keep_l2_normalisations(frozen)
    if model.flags.decode:
        _detection.put_y_first(frozen)
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(frozen, name="")
    converter = tf.lite.TFLiteConverter(
        frozen, *([graph.get_tensor_by_name(x) for x in side.values()] for side in names)
    )
    if all(tensor.dtype == tf.uint8 for tensor in ends.inputs.values()):  # they stand for themselves
        converter.inference_input_type = tf.uint8
        converter.quantized_input_stats = dict.fromkeys(shapes, (0, 1))
    with mock.patch.object(convert, "_toco_from_proto_bin", _TOCO):  # in a process of its own
        try:
            return bytes(converter.convert())
        except (convert.ConverterError, RuntimeError, ValueError) as error:
            lacking = re.search(r"custom implementations: (.*?)\.", str(error))
            fatal = re.search(r" F \S+\] (.*)", str(error))
            reason = f"it lacks {lacking[1]}" if lacking else fatal[1] if fatal else gist(error)
            raise CannotTrain(
                f"TFLite 1.14 cannot convert the model: {reason}. Use another format."
            ) from None


def _keep_l2_normalisations(frozen: Any) -> None:
    """Each can be one operation with an int8 form, unless the converter folds a later factor into it."""
    roots = {node.name for node in frozen.node if node.op == "Rsqrt"}
    for node in [node for node in frozen.node if node.op == "Mul" and f"{node.name}/Rsqrt" in roots]:
        whole = frozen.node.add()
        whole.CopyFrom(node)
        whole.name += "/whole"
        graphs._become_identity(node, node.attr["T"].type, whole.name)


class Interpreted:
    """Runs a file on real values, whatever the type of its inputs and outputs."""

    def __init__(self, path: Path, ends: Ends, decodes: bool) -> None:
        self._path = path
        details = isolated(self._details, "TFLite 1.14 cannot load what it wrote")
        self._inputs = dict(zip(ends.inputs, details[0]))
        self._outputs = dict(zip(_detection.OUTPUTS if decodes else ends.outputs, details[1]))

    def __call__(self, batch: Arrays) -> Arrays:
        return isolated(lambda: self._run(batch), "TFLite 1.14 cannot run what it wrote")

    def described(self) -> dict[str, Any]:
        def entry(key: str, detail: dict[str, Any]) -> dict[str, Any]:
            scale, zero_point = detail["quantization"]
            told = {"key": key, "name": detail["name"], "shape": detail["shape"].tolist()}
            quantization = {"scale": scale, "zero_point": zero_point} if _is_quantized(detail) else {}
            return {**told, "dtype": np.dtype(detail["dtype"]).name, **quantization}

        sides = {"inputs": self._inputs, "outputs": self._outputs}
        return {side: [entry(*each) for each in details.items()] for side, details in sides.items()}

    def _opened(self) -> Any:
        interpreter = tf.lite.Interpreter(str(self._path))
        interpreter.allocate_tensors()
        return interpreter

    def _details(self) -> tuple[Any, Any]:
        interpreter = self._opened()
        return interpreter.get_input_details(), interpreter.get_output_details()

    def _run(self, batch: Arrays) -> Arrays:
        interpreter, parts = self._opened(), []
        size = int(next(iter(self._inputs.values()))["shape"][0])
        for start in range(0, len(next(iter(batch.values()))), size):
            for name, detail in self._inputs.items():
                interpreter.set_tensor(detail["index"], _stored(batch[name][start : start + size], detail))
            interpreter.invoke()
            parts.append([_real(interpreter.get_tensor(x["index"]), x) for x in self._outputs.values()])
        return dict(zip(self._outputs, map(np.concatenate, zip(*parts))))


def _is_quantized(detail: dict[str, Any]) -> bool:
    return detail["dtype"] in (np.int8, np.uint8) and bool(detail["quantization"][0])


def _stored(values: Any, detail: dict[str, Any]) -> Any:
    if _is_quantized(detail):
        (scale, zero_point), limits = detail["quantization"], np.iinfo(detail["dtype"])
        values = np.round(values / scale + zero_point).clip(limits.min, limits.max)
    return values.astype(detail["dtype"])


def _real(values: Any, detail: dict[str, Any]) -> Any:
    scale, zero_point = detail["quantization"]
    return np.atleast_1d((np.float32(values) - zero_point) * scale if _is_quantized(detail) else values)
