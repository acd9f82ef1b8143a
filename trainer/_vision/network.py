"""A net's function, called any number of times on one set of variables."""

from __future__ import annotations

import inspect
from typing import Any, Callable, Mapping

import tensorflow.compat.v1 as tf

from trainer import nets
from trainer._base.errors import CannotTrain, users_code
from trainer._distributed import parts
from trainer._model import pretrained

# How BatchNorm moves its statistics. Keras layers do not list these in UPDATE_OPS.
_MOVING_AVERAGES = ("AssignSub", "AssignSubVariableOp")


class Network:
    def __init__(self, name: str, classes: int, function: Callable[..., Any] | None = None) -> None:
        self.weights: list[Any] = []  # trainable or not
        self._name, self._classes = name, classes
        self._function = function or nets.find(name)
        self._by_hand: list[Any] = []  # made without get_variable, as Keras layers make theirs
        self._in_getter = False
        self.ps_count = 0  # over which large kernels are split
        self._conventions: Mapping[str, Any] = {}

    def __call__(
        self, images: Any, training: bool, dropout: Callable[[Any, float], Any]
    ) -> tuple[Any, list[Any]]:
        """The float32 logits, and the operations that update BatchNorm's statistics."""
        graph = tf.get_default_graph()
        last_op, known_variables = graph.version, len(tf.global_variables())
        known_updates = len(tf.get_collection(tf.GraphKeys.UPDATE_OPS))
        scope = tf.variable_scope(
            self._name.rpartition(":")[2].lstrip("_"), reuse=tf.AUTO_REUSE, custom_getter=self._get
        )
        failure = users_code(f"The net {self._name} cannot be built for pictures of {images.shape[1:]}")
        phase = tf.keras.backend.learning_phase_scope(int(training))
        with failure, scope, phase, pretrained.following(self._conventions), tf.variable_creator_scope(
            self._sharing()
        ):
            extra = {"dropout": dropout} if "dropout" in inspect.signature(self._function).parameters else {}
            logits = self._function(images, self._classes, training, **extra)
        self.weights += tf.global_variables()[known_variables:]
        self._check_logits(logits)
        self._check_weights(images.dtype)
        new_ops = graph.get_operations()[last_op:]
        updates = [op for op in new_ops if op.type in _MOVING_AVERAGES and graph.is_fetchable(op)]
        updates += tf.get_collection(tf.GraphKeys.UPDATE_OPS)[known_updates:]
        return tf.nest.map_structure(lambda each: tf.cast(each, tf.float32), logits), updates

    def _get(self, getter: Callable[..., Any], name: str, dtype: Any = None, **more: Any) -> Any:
        """Layers that compute in float16 get a cast of a float32 variable."""
        half = dtype == tf.float16
        if self.ps_count > 1 and parts.is_worth_splitting(name, more.get("shape")):
            more["partitioner"] = more.get("partitioner") or parts.partitioner(self.ps_count)
        self._in_getter = True
        variable = getter(name, dtype=tf.float32 if half else dtype, **more)
        self._in_getter = False
        return tf.cast(variable, tf.float16) if half else variable

    def _sharing(self) -> Callable[..., Any]:
        """Hand a later call the variables that the first made, in the same order."""
        made = iter(list(self._by_hand))

        def create(creator: Callable[..., Any], **settings: Any) -> Any:
            if self._in_getter:
                return creator(**settings)
            variable = next(made, None)
            if variable is None:
                variable = creator(**settings)
                self._by_hand.append(variable)
            return variable

        return create

    def _check_logits(self, logits: Any) -> None:
        shape = logits.shape if isinstance(logits, tf.Tensor) else None
        if shape is None or not shape.is_compatible_with([None, self._classes]):
            found = type(logits).__name__ if shape is None else f"shape {shape}"
            raise CannotTrain(
                f"The net {self._name} returns {found}. Return logits of shape (batch, {self._classes})."
            )

    def _check_weights(self, dtype: Any) -> None:
        if not any(weight.trainable for weight in self.weights):
            raise CannotTrain(f"The net {self._name} has no weights to train. Give it a layer.")
        if any(weight.dtype.base_dtype == dtype == tf.float16 for weight in self.weights):
            raise CannotTrain(
                f"With use_fp16, the net {self._name} would keep its weights in float16. "
                "Build it from tf.layers or tf.get_variable, or turn use_fp16 off."
            )
