"""The settings that a sweep's trials may have."""

import itertools
import math
import random
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from _tfherd_shared import sweep_space
from _tfherd_shared.records import Document

Point = tuple[str, ...]  # a text for each key, in the order of `over`

_DIGITS = 4  # of a real number, besides those that the ends of its range share


class Space:
    def __init__(self, over: Document) -> None:
        self._over = over
        self.size = sweep_space.size(over)
        self.distributions = {key: _distribution(axis) for key, axis in over.items()}
        self._axes = [sweep_space.points(axis) or () for axis in over.values()]

    def point(self, texts: Mapping[str, str]) -> Point | None:
        """None for a trial of an earlier `over` that lies outside this one."""
        if texts.keys() != self._over.keys():
            return None
        point = tuple(_as_spelt_now(axis, texts[key]) for key, axis in self._over.items())
        return point if all(map(_holds, self._over.values(), point)) else None

    def texts(self, point: Point) -> dict[str, str]:
        return dict(zip(self._over, point, strict=True))

    def settings(self, point: Point) -> Document:
        return {key: sweep_space.setting(self._over[key], text) for key, text in self.texts(point).items()}

    def params(self, point: Point) -> Document:
        """As Optuna has them."""
        return {key: _param(self._over[key], text) for key, text in self.texts(point).items()}

    def near(self, params: Mapping[str, Any]) -> Point:
        """What Optuna drew, in few enough digits to type again."""
        return tuple(str(_rounded(axis, params[key])) for key, axis in self._over.items())

    def grid(self) -> Iterator[Point]:
        """Its diagonal comes first, so that one bad choice does not fail all of the first trials."""
        longest = max(map(len, self._axes))
        diagonal = ([axis[index % len(axis)] for axis in self._axes] for index in range(longest))
        return (tuple(map(str, each)) for each in itertools.chain(diagonal, itertools.product(*self._axes)))

    def any_but(self, taken: Collection[Point]) -> Point:
        """The space must have one left."""
        while True:
            point = self.near({key: _at_random(axis) for key, axis in self._over.items()})
            if point not in taken or self.size == math.inf:  # a tiny range may have few numbers
                return point


def _distribution(axis: Any) -> BaseDistribution:
    if isinstance(axis, list):
        return CategoricalDistribution(axis)
    [(scale, (low, high))] = axis.items()
    return IntDistribution(low, high) if scale == "int" else FloatDistribution(low, high, log=scale == "log")


def _at_random(axis: Any) -> Any:
    points = sweep_space.points(axis)
    return random.choice(points) if points else random.uniform(*next(iter(axis.values())))


def _param(axis: Any, text: str) -> Any:
    return text if isinstance(axis, list) else int(text) if "int" in axis else float(text)


def _as_spelt_now(axis: Any, text: str) -> str:
    """An earlier 0.001 is the choice 1e-3."""
    is_respelt = isinstance(axis, list) and text not in axis
    return sweep_space.text_of(axis, sweep_space.setting([], text)) if is_respelt else text


def _holds(axis: Any, text: str) -> bool:
    if isinstance(axis, list):
        return text in axis
    [(low, high)] = axis.values()
    try:
        return bool(low <= _param(axis, text) <= high)
    except ValueError:
        return False


def _rounded(axis: Any, value: Any) -> Any:
    if sweep_space.points(axis):
        return value
    [(low, high)] = axis.values()
    shared = max(0, math.floor(math.log10(max(abs(low), abs(high)) / (high - low))))
    return min(high, max(low, float(f"{value:.{_DIGITS + shared}g}")))
