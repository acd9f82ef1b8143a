"""One worker's gradients: its batch split over its devices, and their results averaged."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple

import tensorflow.compat.v1 as tf

from trainer._distributed import wire
from trainer._distributed.devices import VARIABLE_OPS
from trainer._model.interface import Feed, Model
from trainer._training import cpu_gradients


class Contribution(NamedTuple):
    gradients: list[tuple[Any, Any]]  # with their variables
    scores: dict[str, Any]
    statistics: list[Any]


def build(
    model: Model, feed: Feed, batch: Any, devices: list[str], loss_scale: Any = None, fp16_wire: bool = False
) -> Contribution:
    copies = wire.Copies()
    spread = model.splits_its_batch and len(devices) > 1
    devices = ["/device:CPU:0"] if spread else devices
    bounds = [feed.batch_size * index // len(devices) for index in range(len(devices) + 1)]
    towers, gradients, shares = [], [], []
    for device, start, end in zip(devices, bounds, bounds[1:]):
        with tf.device(_computing_on(device)):
            towers.append(model.build_tower(feed, batch, slice(start, end)))
            trained = model.trained
            copies.take_over(trained if fp16_wire else [])
            found = _gradients(
                towers[-1].scores["loss"], [*trained, *copies.by_weight.values()], loss_scale, spread
            )
            of_copies = dict(zip(copies.by_weight, found[len(trained) :]))
            gradients.append([_sum(own, of_copies.get(weight)) for own, weight in zip(found, trained)])
        shares.append((end - start) / feed.batch_size)

    def mean(values: Any) -> Any:
        if len(values) == 1:
            return values[0]
        # Here and not on a ps, so that one gradient crosses the network however many towers there are.
        with tf.device("/device:CPU:0"), tf.name_scope("towers/"):
            return tf.add_n([tf.convert_to_tensor(value) * share for value, share in zip(values, shares)])

    means = [(mean(parts), weight) for parts, weight in zip(zip(*gradients), trained) if parts[0] is not None]
    return Contribution(
        [(wire.gradient(each, weight) if fp16_wire else each, weight) for each, weight in means],
        {name: mean([tower.scores[name] for tower in towers]) for name in towers[0].scores},
        towers[0].statistics,  # several towers would race to update them
    )


def _sum(one: Any, other: Any) -> Any:
    """None stands for no gradient."""
    return other if one is None else one if other is None else tf.add(one, other)


def _gradients(loss: Any, weights: list[Any], scale: Any, spread: bool) -> list[Any]:
    with tf.name_scope("gradients"), cpu_gradients.chosen():
        total = tf.add_n([loss, *tf.losses.get_regularization_losses()])
        # Gated, or a weight could be updated while the gradient of its layer's input still needs it.
        found = tf.gradients(
            total, weights, scale, name="of", gate_gradients=True, colocate_gradients_with_ops=spread
        )
        if scale is None:
            return list(found)
        return [None if each is None else tf.convert_to_tensor(each) / scale for each in found]


def _computing_on(device: str) -> Callable[[Any], str]:
    return lambda op: str(op.device) if op.type in VARIABLE_OPS or op.device else device
