"""Each format: how it is written, and how it is loaded again."""

from __future__ import annotations

import re
import shlex
import sys
from pathlib import Path
from typing import Any, Callable, Iterator, NamedTuple
from unittest import mock

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.lite.python import convert

from trainer._base.errors import CannotTrain, gist
from trainer._evaluation.trained import Arrays, Trained
from trainer.export import flatbuffer, graphs

Runner = Callable[[Arrays], Arrays]
Calibration = Callable[[], Iterator[Arrays]]

# The program that TensorFlow installs names a Python that has since been moved.
_TOCO = f"{shlex.quote(sys.executable)} -m tensorflow.lite.toco.python.toco_from_protos"


class Ends(NamedTuple):
    """Tensors of the trained model's graph, by name."""

    inputs: dict[str, Any]
    outputs: dict[str, Any]

    @classmethod
    def of(cls, model: Trained, takes_text: bool) -> Ends:
        if takes_text:
            return cls(model.inputs, model.outputs)
        numbers = {name: each for name, each in model.outputs.items() if each.dtype != tf.string}
        return cls(model.numeric_inputs or model.inputs, numbers)

    def exported_names(self) -> tuple[dict[str, str], dict[str, str]]:
        inputs = {name: f"{graphs.input_name(each)}:0" for name, each in self.inputs.items()}
        return inputs, {name: each.name for name, each in self.outputs.items()}

    def frozen(self, model: Trained, also: list[str] | None = None) -> Any:
        ends = [
            *(each.op.name for each in self.outputs.values()),
            *map(graphs.input_name, self.inputs.values()),
        ]
        graph = graphs.frozen(model.session, list(self.inputs.values()), model.switches, ends + (also or []))
        table = next((node.name for node in graph.node if "Table" in node.op), None)
        if table and also is None:
            raise CannotTrain(f"The model has a lookup table ({table}), which only saved_model can fill.")
        return graph

    def runner(self, session: Any, inputs: dict[str, str], outputs: dict[str, str]) -> Runner:
        return lambda batch: session.run(outputs, {inputs[name]: value for name, value in batch.items()})


def write_pb(model: Trained, ends: Ends, path: Path, calibration: Calibration) -> Runner:
    path.write_bytes(ends.frozen(model).SerializeToString())
    with tf.Graph().as_default():
        tf.import_graph_def(tf.GraphDef.FromString(path.read_bytes()), name="")
        return ends.runner(tf.Session(config=model.config), *ends.exported_names())


def write_saved_model(model: Trained, ends: Ends, path: Path, calibration: Calibration) -> Runner:
    keys = (tf.GraphKeys.TABLE_INITIALIZERS, tf.GraphKeys.ASSET_FILEPATHS)
    tables, assets = ([each.name for each in model.session.graph.get_collection(key)] for key in keys)
    frozen = ends.frozen(model, [graphs.node_of(name) for name in tables + assets])
    with tf.Graph().as_default() as graph, tf.Session(config=model.config) as session:
        tf.import_graph_def(frozen, name="")
        inputs, outputs = (
            {name: graph.get_tensor_by_name(each) for name, each in side.items()}
            for side in ends.exported_names()
        )
        builder = tf.saved_model.Builder(str(path))
        builder.add_meta_graph_and_variables(
            session,
            [tf.saved_model.SERVING],
            {"serving_default": tf.saved_model.predict_signature_def(inputs, outputs)},
            [graph.get_tensor_by_name(name) for name in assets],
            main_op=tf.group(list(map(graph.as_graph_element, tables)), name="fill_tables")
            if tables
            else None,
        )
        builder.save()
    session = tf.Session(graph=tf.Graph(), config=model.config)
    signature = tf.saved_model.load(session, [tf.saved_model.SERVING], str(path)).signature_def[
        "serving_default"
    ]
    sides = (
        {name: each.name for name, each in side.items()} for side in (signature.inputs, signature.outputs)
    )
    return ends.runner(session, *sides)


def write_tflite(model: Trained, ends: Ends, path: Path, calibration: Calibration) -> Runner:
    path.write_bytes(_converted(_converter(ends.frozen(model), ends)))
    return _interpreter(ends, path)


def write_int8(model: Trained, ends: Ends, path: Path, calibration: Calibration) -> Runner:
    for name, tensor in ends.inputs.items():
        if tensor.dtype != tf.float32:
            raise CannotTrain(
                f"TensorFlow 1.14 calibrates only float32 inputs, and {name} is {tensor.dtype.name}."
            )
    frozen = ends.frozen(model)
    graphs.for_int8(frozen)
    converter = _converter(frozen, ends)
    converter.representative_dataset = lambda: (
        [each[name] for name in ends.inputs] for each in calibration()
    )
    converter.target_ops = {tf.lite.OpsSet.TFLITE_BUILTINS_INT8}  # accelerators take no float operation
    path.write_bytes(flatbuffer.with_sound_biases(_converted(converter)))
    return _interpreter(ends, path)


def _converter(frozen: Any, ends: Ends) -> Any:
    names = ends.exported_names()
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(frozen, name="")
        inputs, outputs = ([graph.get_tensor_by_name(each) for each in side.values()] for side in names)
    if graphs.has_branches(frozen):
        raise CannotTrain(
            "TFLite 1.14 has no loops or branches, and the model has some, as recurrent layers do."
        )
    for name, tensor in zip(ends.inputs, inputs):
        if tensor.dtype == tf.string or not tensor.shape[1:].is_fully_defined():
            raise CannotTrain(
                f"TFLite needs numbers of a fixed shape, and {name} is {tensor.dtype.name} {tensor.shape}."
            )
    return tf.lite.TFLiteConverter(frozen, inputs, outputs)


def _converted(converter: Any) -> bytes:
    """In a process of its own, since a model that TOCO cannot take aborts it."""
    with mock.patch.object(convert, "_toco_from_proto_bin", _TOCO):
        try:
            return bytes(converter.convert())
        except (convert.ConverterError, RuntimeError, ValueError) as error:
            print(file=sys.stderr)  # TFLite leaves its last note there without a line's end
            lacking = re.search(r"custom implementations: (.*?)\.", str(error))
            fatal = re.search(r" F \S+\] (.*)", str(error))
            reason = f"it lacks {lacking[1]}" if lacking else fatal[1] if fatal else gist(error)
            raise CannotTrain(f"TFLite 1.14 cannot convert the model: {reason}.") from None


def _interpreter(ends: Ends, path: Path) -> Runner:
    try:
        interpreter = tf.lite.Interpreter(str(path))
        interpreter.allocate_tensors()
    except (ValueError, RuntimeError) as error:
        raise CannotTrain(f"TFLite 1.14 cannot load what it wrote: {gist(error)}.") from None
    inputs, outputs = interpreter.get_input_details(), interpreter.get_output_details()
    size = int(inputs[0]["shape"][0])

    def run_once(batch: Arrays, start: int) -> list[Any]:
        for name, detail in zip(ends.inputs, inputs):
            interpreter.set_tensor(detail["index"], batch[name][start : start + size].astype(detail["dtype"]))
        interpreter.invoke()
        return [interpreter.get_tensor(detail["index"]) for detail in outputs]

    def run(batch: Arrays) -> Arrays:
        parts = [run_once(batch, start) for start in range(0, len(next(iter(batch.values()))), size)]
        return dict(zip(ends.outputs, map(np.concatenate, zip(*parts))))

    return run


class Format(NamedTuple):
    file: str
    write: Callable[[Trained, Ends, Path, Calibration], Runner]
    takes_text: bool = False
    is_exact: bool = True


FORMATS = {
    "pb": Format("model.pb", write_pb),
    "saved_model": Format("saved_model", write_saved_model, takes_text=True),
    "tflite": Format("model.tflite", write_tflite),
    "tflite-int8": Format("model-int8.tflite", write_int8, is_exact=False),
}
