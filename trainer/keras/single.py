"""The user's model on one device, as stock Keras has it: to load, validate and save."""

from __future__ import annotations

import importlib
import logging
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Callable, Iterable, Iterator

import tensorflow.compat.v1 as tf

from trainer._base import own_code
from trainer._base.errors import CannotTrain, gist, users_code
from trainer._model import weights
from trainer._model.interface import Metrics
from trainer.keras.batches import Rows

log = logging.getLogger(__name__)


def build(name: str, dataset: dict[str, Any], training: bool) -> Any:
    _use_optimizers_for_graphs()
    function = own_code.function(name, "model_fn")
    with users_code(f"The model_fn {name} failed"), tf.keras.backend.learning_phase_scope(int(training)):
        model = own_code.call(function, dataset=dataset)
    if not isinstance(model, tf.keras.Model):
        raise CannotTrain(f"The model_fn {name} returns {type(model).__name__}. Return a tf.keras.Model.")
    if not (model.inputs and model._is_graph_network):
        raise CannotTrain(
            f"The model of {name} has no inputs, and Keras 1.14 can neither replicate nor save such a model. "
            "Give its first layer an input_shape, or build it from tf.keras.Input."
        )
    if not model.optimizer:
        raise CannotTrain(f"The model of {name} is not compiled. Call model.compile before you return it.")
    return model


def _use_optimizers_for_graphs() -> None:
    """Keras 2.15's own work only eagerly. It keeps those of 1.14 as `legacy`."""
    if tf.__version__.startswith("1."):
        return
    for path in ("keras.optimizers", "keras.api._v2.keras.optimizers", "tensorflow.keras.optimizers"):
        module = importlib.import_module(path)
        for name, optimizer in vars(importlib.import_module("keras.optimizers.legacy")).items():
            if isinstance(optimizer, type):
                setattr(module, name, optimizer)


def weights_of(model: Any) -> list[Any]:
    """Without the variables of its metrics."""
    saved = set(tf.global_variables())
    return [weight for weight in dict.fromkeys(model.weights) if weight in saved]


def metric_name(name: str) -> str:
    return "accuracy" if name == "acc" else name


class Single:
    def __init__(
        self,
        name: str,
        dataset: dict[str, Any],
        config: Any,
        seed: int,
        _load: Callable[[], Any] | None = None,
    ) -> None:
        self.session = tf.Session(graph=tf.Graph(), config=config)
        self._tell: Callable[..., None] = lambda hook, *arguments: None  # the callbacks, of a validation
        with self.current():
            tf.set_random_seed(seed)
            self.model = _load() if _load else build(name, dataset, training=False)
            self.weights = weights_of(self.model)
            tf.keras.backend.get_session()  # it initialises what the model_fn has not set

    @contextmanager
    def current(self) -> Iterator[None]:
        with self.session.graph.as_default(), self.session.as_default():
            yield

    def test(self, batches: Iterable[Rows], after_each: Callable[[int], None]) -> tuple[Metrics, int]:
        """Keras's own loss and metrics, and the number of examples."""
        names = self.model.metrics_names
        of_outputs = [f"{name}_loss" for name in self.model.output_names if f"{name}_loss" in names]
        sums, batch_sums = dict.fromkeys(["loss", *of_outputs], 0.0), dict.fromkeys(of_outputs, 0.0)
        examples, found = 0, {}
        with self.current():
            self._tell("on_test_begin")
            self.model.reset_metrics()
            for count, rows in enumerate(batches, 1):
                self._tell("on_test_batch_begin", count - 1, {"batch": count - 1, "size": rows.size})
                with users_code("Keras cannot use a batch of the data"):
                    results = tf.nest.flatten(
                        self.model.test_on_batch(
                            rows.inputs, rows.targets or None, rows.weights or None, reset_metrics=False
                        )
                    )
                # Metrics add up by themselves. The loss is this batch's, and an output's a mean of batches.
                found = dict(zip(names, map(float, results)))
                self._tell("on_test_batch_end", count - 1, {"batch": count - 1, "size": rows.size, **found})
                sums["loss"] += found["loss"] * rows.size
                for name in of_outputs:
                    sums[name] += (found[name] * count - batch_sums[name]) * rows.size
                    batch_sums[name] = found[name] * count
                examples += rows.size
                after_each(rows.size)
            self._tell("on_test_end")
        found.update({name: total / max(1, examples) for name, total in sums.items()})
        return {metric_name(name): value for name, value in found.items()}, examples

    def save(self, path: Path) -> None:
        partial = path.with_name(f"{path.name}.tempstate")
        with self.current():
            try:
                _saveable(self.model).save(str(partial), save_format="h5")
            except (TypeError, ValueError, NotImplementedError) as error:
                log.warning(
                    "%s has only the weights, since Keras cannot describe the model (%s). Give each layer a "
                    "get_config, and put TensorFlow's operations in Lambda layers.",
                    path.name,
                    gist(error)[:100],
                )
                self.model.save_weights(str(partial), save_format="h5")
        partial.replace(path)

    def load_by_name(self, path: Path) -> tuple[int, list[str]]:
        """As load_weights(by_name=True), but a layer of another size is skipped, and the skipped are told.

        Returns the number of layers restored, and what was wrong with the others.
        """
        import h5py  # a Python of the user's own may lack it, and other kinds do without

        try:
            with h5py.File(path, "r") as file, self.current():
                layers = file.get("model_weights", file)
                misfits = {
                    layer.name: _load_layer(layer, layers) for layer in self.model.layers if layer.weights
                }
        except (OSError, KeyError) as error:
            raise CannotTrain(
                f"{path.name} is not a Keras file, or is damaged ({error}). Copy it again."
            ) from None
        skipped = [f"{name} {misfit}" for name, misfit in misfits.items() if misfit]
        return len(misfits) - len(skipped), skipped

    def finetune(self, source: str) -> list[str]:
        path = Path(source).expanduser()
        if not weights.is_keras_file(path):
            return weights.finetune(self.session, self.weights, source)
        restored, skipped = self.load_by_name(path)
        if not restored:
            raise CannotTrain(
                f"finetune: no layer of {path.name} matches this model: {skipped[0]}. "
                "Give the layers the names that they have in that file."
            )
        return weights.told(
            f"restored {restored} of {restored + len(skipped)} layers from {path.name}", skipped
        )


def _saveable(model: Any) -> Any:
    """Keras 1.14 cannot save a bare TensorFlow operation, so an add_loss that has some is left out."""
    has_operations = any(type(layer).__name__ == "TensorFlowOpLayer" for layer in model.layers)
    return tf.keras.Model(model.inputs, model.outputs, name=model.name) if has_operations else model


def _load_layer(layer: Any, layers: Any) -> str | None:
    """Returns why it could not."""
    if layer.name not in layers:
        return "is missing"
    group = layers[layer.name]
    stored = {name.decode(): group[name][()] for name in map(tf.compat.as_bytes, group.attrs["weight_names"])}
    own = [*layer.trainable_weights, *layer.non_trainable_weights]
    # A nested model lists its weights in another order once some are frozen, so names come first.
    all_named = all(weight.name in stored for weight in own)
    values = [stored[weight.name] for weight in own] if all_named else list(stored.values())
    shapes, needed = ([tuple(map(int, each.shape)) for each in those] for those in (values, own))
    if shapes != needed:
        return f"has weights of {shapes[:2]}, and should have {needed[:2]}"
    tf.keras.backend.batch_set_value(list(zip(own, values)))
    return None
