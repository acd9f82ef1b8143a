"""Which runs there are, and which faults each gets. It depends on the seed alone."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass

from tests.faults.kinds import KINDS, SHAPES, Kind, Shape

CHEAP = "cheap"  # tests/scripts/stepping/
WITH_TENSORFLOW = ("sync", "async", "script")
_TENSORFLOWS_SHARE = 0.26
_SHAPES_WITH_TENSORFLOW = ("plain", "min_workers", "resume", "workers+min_workers", "resume+min_workers")


@dataclass(frozen=True)
class Fault:
    kind: Kind
    target: str
    in_recovery: bool = False  # from the fault before


@dataclass(frozen=True)
class Deal:
    workload: str
    shape: Shape
    faults: tuple[Fault, ...]
    seed: str = ""  # for moments and lengths
    steps: int = 400  # with TensorFlow
    seconds_a_step: float = 1.0  # until all faults are dealt

    @property
    def fills_a_disk(self) -> bool:
        return any(fault.kind.fills_disk for fault in self.faults)

    @property
    def has_a_rival(self) -> bool:
        """Not on the small disk, where the two would not see each other's claims."""
        return self.workload == CHEAP and self.shape.name != "plain" and not self.fills_a_disk


def deal(seed: int, count: int) -> list[Deal]:
    """The first is a sync run without a fault, whose weights the others must reach."""
    chance, dealt = random.Random(seed), Counter[object]()
    deals = [Deal("sync", SHAPES["plain"], ())]
    with_tensorflow = zip(itertools.cycle(WITH_TENSORFLOW), itertools.cycle(_SHAPES_WITH_TENSORFLOW))
    cheap = zip(itertools.repeat(CHEAP), itertools.cycle(SHAPES))
    so_far = on_tensorflow = 0
    while so_far < count:
        length = min(chance.choice((3, 4)), count - so_far)
        is_real = on_tensorflow < _TENSORFLOWS_SHARE * (so_far + length)
        workload, name = next(with_tensorflow if is_real else cheap)
        faults = _faults(SHAPES[name], is_real, length, chance, dealt)
        deals.append(Deal(workload, SHAPES[name], faults, f"{seed}/{len(deals)}"))
        so_far, on_tensorflow = so_far + length, on_tensorflow + length * is_real
    return deals


def _faults(
    shape: Shape, is_real: bool, length: int, chance: random.Random, dealt: Counter[object]
) -> tuple[Fault, ...]:
    """What has been dealt least comes next, so that every kind meets many targets and runs."""

    def keys(fault: Fault) -> list[object]:
        name = fault.kind.name
        return [name, (name, fault.target), (name, shape), (name, is_real), (name, is_real)]

    faults: list[Fault] = []
    for index in range(length):
        in_recovery = index > 0 and chance.random() < 0.4
        choices = [Fault(kind, target, in_recovery) for kind in KINDS.values() for target in kind.targets]
        choices = [each for each in choices if _fits(each, shape, faults)]
        if shape.is_elastic and index == 0:  # what min_workers is for
            choices = [each for each in choices if each.kind.is_a_loss and each.target in ("worker", "ps")]
        faults.append(min(choices, key=lambda each: sum(dealt[key] for key in keys(each)) + chance.random()))
        dealt.update(set(keys(faults[-1])))
    return tuple(faults)


def _fits(fault: Fault, shape: Shape, earlier: list[Fault]) -> bool:
    """Whether the lab can deal it there, and the docs say what follows."""
    kind, before = fault.kind, [each.kind for each in earlier]
    if kind in before or (shape.trial_workers and fault.target == "ps"):
        return False
    if kind.name in ("killed_deploy", "lasting_full_disk") and earlier:
        return False
    if kind.fills_disk and (shape.takes_any or shape.trial_workers or fault.in_recovery):
        return False  # the small disk is made ready for a chief that is known
    if (kind.fills_disk and any(each.ends_supervisord or each.fills_disk for each in before)) or (
        kind.ends_supervisord and any(each.fills_disk for each in before)
    ):
        return False  # the small disk is in memory
    if kind.loses_files and any(each.hits_host for each in before):
        return False  # the one spare may have been on that host
    if kind.name.startswith("killed_supervisord") and KINDS["killed_parent"] in before:
        return False
    if kind.name == "killed_supervisord_and_parent" and shape.resumes:
        return False  # nothing would be left there to remove the crontab line before the next boot
    if fault.in_recovery and kind.hits_host:
        chain = [earlier[-1], *itertools.takewhile(lambda each: each.in_recovery, earlier[::-1])]
        chain.append(next(each for each in earlier[::-1] if not each.in_recovery))
        hit = {each.target for each in chain if each.kind.hits_host}
        # Silences that overlap would add up to a loss.
        return not hit or (shape.is_elastic and (hit, fault.target) == ({"worker"}, "ps"))
    return True
