"""When workers with their own copies average them. Pure: the chief decides here, and tells the others."""

from __future__ import annotations

import math
import statistics
from collections import deque
from typing import Callable, NamedTuple, Sequence

MOST_STEPS = 100  # that `auto` puts between two exchanges
_FIRST_STEPS = 4  # until it has measured
# Half of the tenth that workers may lose. The rest goes to saves, which wait for a mean, and to uneven steps.
_SHARE_FOR_EXCHANGES = 0.05
_SECONDS_OF_AN_ORDER = 5.0  # a stop waits for the steps that were ordered
_TIMINGS_KEPT, _FEWEST_TIMINGS = 9, 3
_STEPS_KEPT = 21
_WORTH_A_CHANGE = 0.25


class Order(NamedTuple):
    exchanges: bool  # first, and while the steps compute
    steps: int
    settles: bool  # last, and waits for the mean, so that all copies are equal


class Timing(NamedTuple):
    """One worker's seconds."""

    step: float
    exchange: float  # from its offer to the mean's arrival
    cost: float  # of training time, even when the exchange runs beside the steps


class Choice(NamedTuple):
    step: int
    local_steps: int
    step_seconds: float
    exchange_seconds: float


class Rounds:
    def __init__(self, local_steps: str, step: int, must_settle: Callable[[int], bool]) -> None:
        """`must_settle` says whether the weights are read after a step, as for a checkpoint."""
        self._is_auto, self._is_sync = local_steps == "auto", local_steps == "1"
        self._length = _FIRST_STEPS if self._is_auto else int(local_steps)
        self._step, self._must_settle = step, must_settle
        self._steps_in_round = 0
        self._timings: deque[Timing] = deque(maxlen=_TIMINGS_KEPT)
        self._slowest_step = 0.0
        self.choice: Choice | None = None

    def order(self, own_step_seconds: float) -> Order:
        exchanges = self._round_is_over()
        if exchanges:
            self._steps_in_round = 0
        seconds = max(own_step_seconds, self._slowest_step)
        most = max(1, int(_SECONDS_OF_AN_ORDER / seconds)) if seconds else 1
        steps, settles = 0, False
        while not settles and steps < most and not self._round_is_over():
            steps, self._step, self._steps_in_round = steps + 1, self._step + 1, self._steps_in_round + 1
            settles = self._is_sync or self._must_settle(self._step)
        if settles:
            self._steps_in_round = 0
        return Order(exchanges, steps, settles)

    def _round_is_over(self) -> bool:
        """`auto` stretches a round rather than exchange just before all must wait for a mean anyway."""
        if self._steps_in_round < self._length:
            return False
        longest = min(MOST_STEPS, self._length * 3 // 2) if self._is_auto else 0
        steps_in_reach = range(self._step + 1, self._step + 1 + longest - self._steps_in_round)
        return not any(map(self._must_settle, steps_in_reach))

    def last_order(self) -> Order | None:
        return Order(False, 0, True) if self._steps_in_round else None

    def note(self, of_workers: Sequence[Timing]) -> None:
        """Only the last worker to offer waits for the network alone. No length of a round helps the rest."""
        steps, exchanges, costs = zip(*of_workers)
        self._slowest_step = max(steps)
        if min(steps) and min(exchanges):
            self._timings.append(Timing(max(steps), min(exchanges), statistics.mean(costs)))
        if not self._is_auto or len(self._timings) < _FEWEST_TIMINGS:
            return
        usual = Timing(*map(statistics.median, zip(*self._timings)))
        wanted = shortest_round(usual)
        if not self.choice or abs(wanted - self._length) > _WORTH_A_CHANGE * self._length:
            self._length = wanted
            self.choice = Choice(self._step, wanted, round(usual.step, 4), round(usual.exchange, 4))


def shortest_round(timing: Timing) -> int:
    """One that hides the exchange, and is long enough for its cost."""
    seconds = max(timing.exchange, timing.cost / _SHARE_FOR_EXCHANGES)
    return min(MOST_STEPS, max(1, math.ceil(seconds / timing.step)))


class Timer:
    """One worker's `Timing`. A step beside an exchange is slower if the two share a core."""

    def __init__(self) -> None:
        self._undisturbed: deque[float] = deque(maxlen=_STEPS_KEPT)
        self._has_stepped = False
        self._lost = 0.0
        self._exchange = self._cost = 0.0

    @property
    def timing(self) -> Timing:
        """Zero stands for what is not yet known."""
        return Timing(statistics.median(self._undisturbed or [0.0]), self._exchange, self._cost)

    def stepped(self, seconds: float, beside_an_exchange: bool) -> None:
        if beside_an_exchange and self._undisturbed:
            self._lost += seconds - self.timing.step
        elif self._has_stepped:  # in the first, TensorFlow prepares the graph
            self._undisturbed.append(seconds)
        self._has_stepped = True

    def exchanged(self, seconds: float, paused: float, beside_steps: bool) -> None:
        """`paused` is the time for copying the weights out and in."""
        self._exchange = seconds
        if beside_steps:
            self._cost = paused + min(seconds, max(0.0, self._lost))
        self._lost = 0.0
