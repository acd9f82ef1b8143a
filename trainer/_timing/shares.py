"""From each worker's own seconds to the shares of its time. Pure."""

from __future__ import annotations

from typing import Mapping, NamedTuple


class Seconds(NamedTuple):
    """Of one worker, over some time."""

    all: float = 0.0
    input: float = 0.0
    computing: float = 0.0
    saving: float = 0.0  # and validating, which only the chief does
    batches: float = 0.0

    def plus(self, other: Seconds, sign: int = 1) -> Seconds:
        return Seconds(*(own + sign * others for own, others in zip(self, other)))


class Shares(NamedTuple):
    input: float
    computing: float
    network: float
    waiting: float
    saving: float


def of(workers: Mapping[int, Seconds], in_step: bool, uses_the_network: bool) -> dict[int, Shares]:
    """Of workers in step, the slowest waits for nobody. So its idle time is the network's, for all."""
    workers = {index: each for index, each in workers.items() if each.all > 0}
    idle = {
        index: max(0.0, 1 - (each.input + each.computing + each.saving) / each.all)
        for index, each in workers.items()
    }
    chief_saves = workers[0].saving / workers[0].all if 0 in workers else 0.0
    least = max(0.0, min((share - chief_saves * bool(index) for index, share in idle.items()), default=0.0))
    shares = {}
    for index, each in workers.items():
        network = (least if in_step else idle[index]) if uses_the_network else 0.0
        waiting = idle[index] - network if uses_the_network else 0.0
        for_input, saving = each.input / each.all, each.saving / each.all
        shares[index] = Shares(
            for_input, 1 - for_input - network - waiting - saving, network, waiting, saving
        )
    return shares


def gain(workers: Mapping[int, Seconds], in_step: bool) -> float:
    """The cluster's speed over that of its quickest worker alone, without saving and validating."""
    saving = workers[0].saving / workers[0].all
    together = sum(
        each.batches / each.all / (1 - saving if in_step or not index else 1)
        for index, each in workers.items()
    )
    return together / max(each.batches / max(1e-9, each.input + each.computing) for each in workers.values())
