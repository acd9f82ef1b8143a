"""The campaign's lines, and its table for docs/recovery.md."""

import statistics

from tests.faults.deal import CHEAP, Deal
from tests.faults.kinds import KINDS
from tests.faults.play import Blow, Outcome


def of_deal(deal: Deal) -> str:
    """A + stands before a fault that comes during the recovery from the one before."""
    faults = (f"{'+' * each.in_recovery}{each.kind.name}({each.target})" for each in deal.faults)
    return f"{deal.workload}, {deal.shape.name}: {' '.join(faults) or 'no fault'}"


def of_outcome(outcome: Outcome) -> str:
    return ", ".join(
        ("deployed again" if blow.ended_the_run else "went on")
        + (f" in {blow.recovery:.0f} s" if blow.recovery else "")
        for blow in outcome.blows
    )


def table(played: list[tuple[Deal, Outcome]]) -> str:
    blows = [(deal.workload != CHEAP, blow) for deal, outcome in played for blow in outcome.blows]
    rows = [
        "| Fault | Dealt | To TensorFlow | Went on alone | Named the cause, and resumed by `deploy` "
        "| Recovery with TensorFlow: median, longest | Without |",
        "|---" * 7 + "|",
    ]
    for name in KINDS:
        own = [(is_real, e) for is_real, e in blows if e.fault.kind.name == name and not e.is_outlived]
        rows += [_row(name.replace("_", " "), own)] * bool(own)
    outlived = [(is_real, blow) for is_real, blow in blows if blow.is_outlived]
    rows += [_row("any loss of a worker's or ps's host, with `min_workers`", outlived)] * bool(outlived)
    total = (
        f"{len(blows)} faults in {sum(bool(deal.faults) for deal, _ in played)} runs: "
        f"{sum(is_real for is_real, _ in blows)} hit TensorFlow, and "
        f"{sum(blow.fault.in_recovery for _, blow in blows)} came during a recovery. "
        f"{sum(bool(deal.faults and outcome.weights) for deal, outcome in played)} sync runs kept their "
        "workers, and ended with the weights of the run without a fault."
    )
    return "\n".join([*rows, "", total])


def _row(title: str, blows: list[tuple[bool, Blow]]) -> str:
    def times(with_tensorflow: bool) -> str:
        found = [blow.recovery for is_real, blow in blows if blow.recovery and is_real == with_tensorflow]
        return f"{statistics.median(found):.0f} s, {max(found):.0f} s" if found else "-"

    ended = sum(blow.ended_the_run for _, blow in blows)
    counts = (len(blows), sum(is_real for is_real, _ in blows), len(blows) - ended, ended)
    return f"| {' | '.join(map(str, (title, *counts, times(True), times(False))))} |"
