"""A detector's decoding and suppression, as TFLite's own operation."""

from __future__ import annotations

import re
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from trainer.detection import boxes
from trainer.detection.inference import _LEAST_SCORE_TESTED
from trainer.export import flatbuffer

OUTPUTS = ("boxes", "classes", "scores", "count")
_OPERATION = "TFLite_Detection_PostProcess"
_FEWEST_OF_A_CLASS, _MOST_OF_A_CLASS = 10, 100
_OF_OFFSETS = re.compile(r"/offsets\d+/(kernel|bias)$")
_Y_FIRST = [1, 0, 3, 2]  # the operation's order; ours has x first


def put_y_first(frozen: Any) -> None:
    """By reordering the heads' weights, which costs no operation."""
    for node in frozen.node:
        if node.op == "Const" and _OF_OFFSETS.search(node.name):
            value = tf.make_ndarray(node.attr["value"].tensor)
            reordered = value.reshape(-1, 4)[:, _Y_FIRST].reshape(value.shape)
            node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(reordered))


def appended(content: bytes, model: Any) -> bytes:
    """To the finished file, since 1.14 crashes as it calibrates a graph with this operation."""
    classes = len(model._classes)
    of_a_class = int(np.clip(boxes.MOST_DETECTIONS // classes, _FEWEST_OF_A_CLASS, _MOST_OF_A_CLASS))
    most = classes * of_a_class  # with room for fewer, 1.14's kernel writes past its buffer
    options = {
        **{f"{name}_scale": 1 / variance for name, variance in zip("xywh", boxes.VARIANCES)},
        "num_classes": classes,
        "max_detections": most,
        "detections_per_class": of_a_class,
        "max_classes_per_detection": 1,
        "use_regular_nms": True,  # within each class
        "nms_score_threshold": _LEAST_SCORE_TESTED,
        "nms_iou_threshold": boxes.MOST_OVERLAP,
    }
    shapes = ([1, most, 4], [1, most], [1, most], [1])
    names = [_OPERATION, *(f"{_OPERATION}:{port}" for port in range(1, len(OUTPUTS)))]  # as tools expect
    anchors = model._net.network.defaults[:, _Y_FIRST]
    return flatbuffer._ending_in(content, _OPERATION, options, anchors, dict(zip(names, shapes)))


def detections(outputs: dict[str, Any]) -> list[boxes.Detections]:
    rows = zip(*(outputs[key] for key in OUTPUTS[:3]), outputs["count"].astype(int))
    return [
        boxes.Detections(places[:count, _Y_FIRST].clip(0, 1), np.int64(labels[:count]), scores[:count])
        for places, labels, scores, count in rows
    ]
