"""Let code that was written for Keras 2.2 run on tf.keras."""

from __future__ import annotations

import sys
from typing import Any

import tensorflow as tf

_INTERNAL = "tensorflow.python.keras"


def let_keras_mean_tf_keras() -> None:
    inner = {name[len(_INTERNAL) :]: each for name, each in sys.modules.items() if name.startswith(_INTERNAL)}
    public = {name: getattr(tf.keras, name[1:]) for name in inner if hasattr(tf.keras, name[1:])}
    named = {**inner, **public, "": tf.keras, ".engine.topology": inner[".engine.base_layer"]}
    sys.modules.update({f"keras{ending}": module for ending, module in named.items()})
    for ending, module in named.items():  # as in `from keras.utils import conv_utils`
        parent, _, name = ending.rpartition(".")
        if parent in named and name and not hasattr(named[parent], name):
            setattr(named[parent], name, module)
    for backend in (inner[".backend"], public[".backend"]):
        vars(backend)["tf"] = tf  # as in K.tf.nn.relu


def wrote(version: str) -> bool:
    """From 2.4 on, Keras is tf.keras."""
    return not version.endswith("-tf") and version.split(".")[1:2] in (["0"], ["1"], ["2"], ["3"])


def adapted(custom: Any) -> Any:
    """Its layers get shapes as tuples, may give add_weight the shape first, and may list their weights."""
    if tf.keras.layers.Layer not in getattr(custom, "__mro__", ()):
        return custom

    def build(self: Any, shape: Any) -> None:
        custom.build(self, _as_tuples(shape))

    def compute_output_shape(self: Any, shape: Any) -> Any:
        found = custom.compute_output_shape(self, _as_tuples(shape))
        return list(map(tf.TensorShape, found)) if isinstance(found, list) else tf.TensorShape(found)

    def add_weight(self: Any, *given: Any, **named: Any) -> Any:
        if given and isinstance(given[0], (tuple, list)):
            given, named = given[1:], {**named, "shape": given[0]}
        return custom.add_weight(self, *given, **named)

    listed = property(
        custom.trainable_weights.fget, lambda self, weights: vars(self).update(_trainable_weights=weights)
    )
    methods = {each.__name__: each for each in (build, compute_output_shape, add_weight)}
    return type(custom.__name__, (custom,), {**methods, "trainable_weights": listed})


def _as_tuples(shape: Any) -> Any:
    return list(map(_as_tuples, shape)) if isinstance(shape, list) else tuple(tf.TensorShape(shape).as_list())
