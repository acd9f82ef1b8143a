"""One worker's gradients: its batch split over its devices, and their results averaged."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Sequence

import tensorflow.compat.v1 as tf

from trainer._distributed import wire
from trainer._distributed.devices import VARIABLE_OPS
from trainer._model.freezing import Frozen
from trainer._model.interface import Feed, Model
from trainer._training import cpu_gradients


class Contribution(NamedTuple):
    gradients: list[tuple[Any, Any]]  # with their variables
    scores: dict[str, Any]
    statistics: list[Any]
    frozen: Sequence[Any] = ()  # weights that it only reads
    accumulations: Sequence[Any] = ()  # to run in each step, each on a batch, before all else
    start: Sequence[Any] = ()  # to run once, when the weights are there


def build(
    model: Model,
    feed: Feed,
    batch: Any,
    devices: list[str],
    loss_scale: Any = None,
    fp16_wire: bool = False,
    _frozen: Frozen | None = None,
    _is_thawed: bool = False,
    _locally: Callable[[Contribution], Contribution] = lambda own: own,
) -> Contribution:
    """Thawed weights train, but their BatchNorm keeps its statistics. `_locally` comes before the network."""
    copies, since = wire.Copies(), tf.get_default_graph().version
    frozen = _frozen or Frozen("", model._is_backbone)
    spread = model.splits_its_batch and len(devices) > 1
    devices = ["/device:CPU:0"] if spread else devices
    bounds = [feed.batch_size * index // len(devices) for index in range(len(devices) + 1)]
    towers, gradients, shares = [], [], []
    for device, start, end in zip(devices, bounds, bounds[1:]):
        with tf.device(_computing_on(device)):
            with frozen.with_batch_norm():
                towers.append(model.build_tower(feed, batch, slice(start, end)))
            frozen.check(model.trained)
            trained = [weight for weight in model.trained if _is_thawed or weight not in frozen]
            copies.take_over(trained if fp16_wire else [], since)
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
    changing = set(trained)
    own = _locally(
        Contribution(
            means,
            {name: mean([tower.scores[name] for tower in towers]) for name in towers[0].scores},
            towers[0].statistics,  # several towers would race to update them
            [weight for weight in model.weights if weight not in changing and weight in frozen],
        )
    )
    sent = [(wire.gradient(each, weight), weight) for each, weight in own.gradients] if fp16_wire else []
    return own._replace(gradients=sent or own.gradients)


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
