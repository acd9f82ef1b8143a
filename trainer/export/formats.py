"""Each format: how it is written, and how it is loaded again."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Callable, NamedTuple

import tensorflow.compat.v1 as tf

from trainer._evaluation.trained import Trained
from trainer.export import graphs
from trainer.export._ends import Calibration, Ends, Runner
from trainer.export._onnx import write_onnx
from trainer.export._tflite import write_int8, write_tflite


def write_pb(model: Trained, ends: Ends, path: Path, calibration: Calibration) -> Runner:
    path.write_bytes(ends.frozen(model).SerializeToString())
    with tf.Graph().as_default():
        tf.import_graph_def(tf.GraphDef.FromString(path.read_bytes()), name="")
        return ends.runner(tf.Session(config=model.config), *ends.exported_names())


def write_saved_model(model: Trained, ends: Ends, path: Path, calibration: Calibration) -> Runner:
    keys = (tf.GraphKeys.TABLE_INITIALIZERS, tf.GraphKeys.ASSET_FILEPATHS)
    collections = (model.session.graph.get_collection(key) * model._has_table_files for key in keys)
    tables, assets = ([each.name for each in collection] for collection in collections)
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
    **{
        f"tflite-{name}-io": Format(
            f"model-{name}-io.tflite", partial(write_int8, _at_the_ends=tf.as_dtype(name)), is_exact=False
        )
        for name in ("int8", "uint8")
    },
    "onnx": Format("model.onnx", write_onnx),
}
