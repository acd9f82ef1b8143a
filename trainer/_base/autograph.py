"""TensorFlow 1.14 takes each class of tf.layers for a user's, and has AutoGraph rewrite its source."""

from __future__ import annotations

from typing import Any


def spare_tensorflows_own_layers() -> None:
    """That changes no graph, and takes half of the time until a small net's first step."""
    from tensorflow.python.keras.engine import base_layer_utils

    is_subclassed = base_layer_utils.is_subclassed

    def has_users_code(layer: Any) -> bool:
        parts = filter(None, [type(layer), getattr(layer, "activation", None)])
        modules = (getattr(part, "__module__", None) or "" for part in parts)
        return is_subclassed(layer) and not all(module.startswith("tensorflow.") for module in modules)

    base_layer_utils.is_subclassed = has_users_code
