"""One trial's scores so far, in the form in which trials are compared."""

import math
from collections.abc import Iterator, Sequence

_GROWTH = 1.2  # from one rung to the next, so that a long curve has a few dozen


class Curve:
    """Trials are compared by their nth scores: their steps differ if they train async, or count epochs."""

    def __init__(self, maximizes: bool) -> None:
        self._better = max if maximizes else min
        self.seen = 0
        self.best: float | None = None
        self.points: list[tuple[int, float]] = []
        self._rung = 1

    @property
    def last(self) -> float | None:
        return None if not self.points or math.isnan(self.points[-1][1]) else self.points[-1][1]

    def follow(self, whole: Sequence[tuple[int, float]]) -> None:
        for step, value in whole[self.seen :]:
            while self.points and self.points[-1][0] >= step:  # a restart went back to there
                self.points.pop()
            self.points.append((step, value if math.isfinite(value) else math.nan))
            if math.isfinite(value):
                self.best = value if self.best is None else self._better(self.best, value)
        self.seen = len(whole)

    def new_rungs(self) -> Iterator[tuple[int, float]]:
        """Each n at which trials are compared, once, with the nth score."""
        while (rung := self._rung) <= len(self.points):
            self._rung = max(rung + 1, int(rung * _GROWTH))
            yield rung, self.points[rung - 1][1]
