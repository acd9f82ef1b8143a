"""What slows a run down, and the setting that cures it. Pure."""

from __future__ import annotations

import argparse
from typing import Mapping

from trainer._timing.shares import Shares

_DOMINATES = 0.4  # of the time that is not spent saving
_CLEARLY_SLOWER = 0.95


def of(flags: argparse.Namespace, shares: Mapping[int, Shares], gain: float) -> str | None:
    """`gain` is the cluster's speed over that of one worker alone."""
    training = 1 - shares[0].saving
    starved = max(shares, key=lambda index: shares[index].input)
    if shares[starved].input >= _DOMINATES * training:
        share = shares[starved].input
        return f"worker-{starved} waits for its input {share:.0%} of the time. {_for_input(flags)}"

    busy = {index: each.input + each.computing for index, each in shares.items()}
    slowest = max(busy, key=busy.__getitem__)
    held_up = [busy[slowest] - share for index, share in busy.items() if index != slowest]
    waiting = sum(held_up) / max(1, len(held_up))
    if any(each.waiting for each in shares.values()) and waiting >= _DOMINATES * training:
        setting = "issync: false" + " in place of local_steps" * (flags.local_steps != "0")
        return (
            f"The other workers wait for worker-{slowest} {waiting:.0%} of the time. "
            f"Leave its host out, or set {setting} in args, so that each works at its own pace."
        )

    if gain < _CLEARLY_SLOWER:
        network = sum(each.network for each in shares.values()) / len(shares)
        who = f"These {len(shares)} workers train" if len(shares) > 1 else "With a ps, this worker trains"
        alone = "one of them alone" if len(shares) > 1 else "it would without a ps"
        return (
            f"{who} about {gain:.2g} times as fast as {alone}: the network takes {network:.0%} of the time. "
            + _for_the_network(flags, len(shares))
        )
    return None


def _for_input(flags: argparse.Namespace) -> str:
    if flags.kind == "keras":
        return "Have the input_fn do less for each batch: decode and resize the data once, beforehand."
    if flags.input_fn:
        return "Add .prefetch() to the input_fn's Dataset, and pass num_parallel_calls to its .map()."
    smaller = "" if flags.kind == "estimator" else ", or prepare the pictures with a smaller --size"
    return f"Set tfherd_home to a folder on a fast local disk{smaller}."


def _for_the_network(flags: argparse.Namespace, workers: int) -> str:
    if workers == 1:
        return "Remove the group ps from the inventory."
    if flags.kind == "estimator":
        return "Set workers: 1 in the job, or raise batch_size in args."
    if flags.local_steps != "auto":
        return f"Set local_steps: auto in args{'' if flags.issync else ', in place of issync: false'}."
    pauses = "save_steps" if flags.kind == "keras" else "save_steps and steps_to_val"
    halving = "" if flags.fp16_wire else ", and set fp16_wire: true"
    return (
        f"In args, raise {pauses} (all workers wait for the network at those steps){halving}. "
        "Or set workers: 1 in the job."
    )
