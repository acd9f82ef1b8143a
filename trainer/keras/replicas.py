"""The user's model on a batch of tensors, over one device or several, with its loss."""

from __future__ import annotations

from typing import Any, Sequence
from unittest import mock

import tensorflow.compat.v1 as tf

from trainer._model.interface import Tower
from trainer.keras.batches import Rows
from trainer.keras.single import metric_name


def tower(
    model: Any, batch: Rows, devices: int, _class_weights: Sequence[float] = (), _for_callbacks: bool = False
) -> Tower:
    with tf.keras.backend.learning_phase_scope(1):
        inputs = [tf.keras.Input(tensor=batch.inputs[name]) for name in model.input_names]
        fed = replicated = tf.keras.Model(
            inputs, model(inputs if inputs[1:] else inputs[0]), name="on_the_batch"
        )
        unused = set()
        if devices > 1:
            # The model is on its tensors first, since calling the replicated one would lose the devices.
            unused = {*fed.get_losses_for(inputs), *fed.get_updates_for(inputs)}
            replicated = _multi_gpu_model(fed, devices)
        # Each replica adds the mean over its own rows.
        added = [loss / devices for loss in model.get_losses_for(inputs) if loss not in unused]
        updates = [update for update in model.get_updates_for(inputs) if update not in unused]
        with tf.name_scope("scores"):
            outputs = dict(zip(model.output_names, replicated.outputs))
            losses, metrics = _scores(model, outputs, batch, _class_weights, _for_callbacks)
            loss = tf.add_n([tf.reduce_mean(each) for each in [*losses, *added, *model.get_losses_for(None)]])
        return Tower({"loss": loss, **metrics}, updates + model.get_updates_for(None))


def _multi_gpu_model(model: Any, devices: int) -> Any:
    if not hasattr(tf.keras.utils, "multi_gpu_model"):  # TensorFlow 2.4 dropped it
        return _replicated(model, devices)
    from tensorflow.python.keras.utils import multi_gpu_utils

    # Keras would list the devices in a session of its own, which knows no ps.
    listed = ["/device:CPU:0", *(f"/device:GPU:{index}" for index in range(devices))]
    with mock.patch.object(multi_gpu_utils, "_get_available_devices", return_value=listed):
        return tf.keras.utils.multi_gpu_model(model, devices)


def _replicated(model: Any, devices: int) -> Any:
    def share(batch: Any, index: int) -> Any:
        rows = tf.shape(batch)[0]
        return batch[rows * index // devices : rows * (index + 1) // devices]

    replicas = []
    for index in range(devices):
        with tf.device(f"/device:GPU:{index}"), tf.name_scope(f"replica_{index}"):
            shares = [
                tf.keras.layers.Lambda(share, arguments={"index": index})(each) for each in model.inputs
            ]
            replicas.append(tf.nest.flatten(model(shares if shares[1:] else shares[0])))
    with tf.device("/device:CPU:0"):
        outputs = [tf.keras.layers.concatenate(list(parts), axis=0) for parts in zip(*replicas)]
    return tf.keras.Model(model.inputs, outputs)


def _scores(
    model: Any, outputs: dict[str, Any], batch: Rows, class_weights: Sequence[float], for_callbacks: bool
) -> tuple[list[Any], dict[str, Any]]:
    """The weighted loss of each output, and those metrics that are means over a batch.

    Callbacks also need the number of rows, each output's own loss, and the other metrics kept up to date.
    """
    losses, metrics, counts = [], {}, []
    for endpoint, of_output in zip(model._training_endpoints, model._per_output_metrics):
        name = endpoint.output_name
        if name not in batch.targets:
            continue
        target, output, weight = batch.targets[name], outputs[name], batch.weights.get(name)
        mask = getattr(output, "_keras_mask", None)
        if mask is not None:
            mask = tf.cast(mask, output.dtype)
            weight = mask if weight is None else mask * tf.reshape(weight, [tf.shape(mask)[0], -1])
        if class_weights:
            labels = tf.where(tf.shape(target)[1] > 1, tf.argmax(target, 1), tf.cast(target[:, 0], tf.int64))
            weight = tf.gather(list(class_weights), labels) * (1.0 if weight is None else weight)
        loss = endpoint.loss_fn(target, output, sample_weight=weight)
        losses.append(endpoint.loss_weight * loss)
        metrics.update({f"_{name}_loss": tf.reduce_mean(loss)} if for_callbacks else {})
        for label, metric in of_output.items():
            if hasattr(metric, "_fn"):
                each = tf.cast(metric._fn(target, output, **metric._fn_kwargs), tf.float32)
                counted = tf.ones_like(each) if mask is None else tf.reshape(mask, tf.shape(each))
                metrics[metric_name(label)] = tf.div_no_nan(
                    tf.reduce_sum(each * counted), tf.reduce_sum(counted)
                )
            elif for_callbacks:
                counts += tf.nest.flatten(metric.update_state(target, output, mask))
    if for_callbacks:
        with tf.control_dependencies([each for each in counts if each is not None]):
            metrics["_rows"] = tf.cast(tf.shape(next(iter(batch.inputs.values())))[0], tf.float32)
    return losses, metrics
