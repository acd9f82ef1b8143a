"""An ONNX file, written by tf2onnx and run again by ONNX Runtime. Both are in the export layer."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain, gist
from trainer._evaluation.trained import Arrays, Trained
from trainer.export._ends import Calibration, Ends, Runner, without_port

_OPSET = 13


def write_onnx(model: Trained, ends: Ends, path: Path, calibration: Calibration) -> Runner:
    import onnxruntime
    import tf2onnx

    logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)
    names = ends.exported_names()
    inputs, outputs = ({key: without_port(name) for key, name in side.items()} for side in names)
    renamed = {name: without_port(name) for side in names for name in side.values()}
    frozen = ends.frozen(model)
    with tf.Graph().as_default():
        given = {"input_names": [*names[0].values()], "output_names": [*names[1].values()]}
        converted, _ = tf2onnx.convert.from_graph_def(
            frozen, opset=_OPSET, tensors_to_rename=renamed, **given
        )
    path.write_bytes(converted.SerializeToString())
    try:
        session = onnxruntime.InferenceSession(str(path), providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors have no base class of their own
        raise CannotTrain(f"ONNX Runtime cannot load what tf2onnx wrote: {gist(error)}.") from None

    def run(batch: Arrays) -> Arrays:
        fed: dict[str, Any] = {inputs[key]: value for key, value in batch.items()}
        return dict(zip(outputs, session.run(list(outputs.values()), fed)))

    return run
