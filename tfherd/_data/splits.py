"""Share examples out among train, val and test."""

import random
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

from tfherd._base.errors import UserError

NAMES = ("train", "val", "test")
_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "dev": "val", "testing": "test"}
_AROUND_THE_NAME = re.compile("[^a-z]|obj|data(set)?|images?|imgs?|labels?|annotations?|set")
_T = TypeVar("_T")


@dataclass(frozen=True)
class Shares:
    """Of each class, for a split that the source does not give."""

    val: float = 0.1
    test: float = 0.1
    seed: int = 1

    def __post_init__(self) -> None:
        if not (self.val >= 0 and self.test >= 0 and self.val + self.test < 1):
            raise UserError("--val and --test are shares, such as 0.1. Together they must be less than 1.")


def named(word: str) -> str | None:
    name = _SPELLINGS.get(word.lower(), word.lower())
    return name if name in NAMES else None


def of_folders(names: Iterable[str]) -> str | None:
    """By the first that is named as one, as are `valid`, `train2017` and `obj_Test_data`."""
    return next(filter(None, (named(_AROUND_THE_NAME.sub("", name.lower())) for name in names)), None)


def completed(
    given: Mapping[str, list[_T]], label_of: Callable[[_T], int], shares: Shares
) -> dict[str, list[_T]]:
    """All three, shuffled. A missing val comes out of train; a missing test only if val is missing too."""
    chance = random.Random(shares.seed)
    splits = {name: list(given.get(name, [])) for name in NAMES}
    if not splits["val"]:
        wanted = {"val": shares.val, "test": 0 if splits["test"] else shares.test}
        by_label: dict[int, list[_T]] = {}
        for example in splits["train"]:
            by_label.setdefault(label_of(example), []).append(example)
        splits["train"] = []
        for examples in by_label.values():
            chance.shuffle(examples)
            whole = len(examples)
            for name, share in wanted.items():
                count = min(max(round(whole * share), share > 0), len(examples) - 1)  # train keeps one
                splits[name] += [examples.pop() for _ in range(count)]
            splits["train"] += examples
    for examples in splits.values():
        chance.shuffle(examples)
    return splits
