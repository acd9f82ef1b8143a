"""Something that is wrong with a host, and its cure."""

from collections.abc import Iterable
from dataclasses import dataclass

from tfherd._base.errors import raise_all


@dataclass(frozen=True)
class Problem:
    host: str
    check: str
    cause: str
    cure: str
    blocks: bool = True  # otherwise it is a warning

    def __str__(self) -> str:
        return f"{self.host}: {self.cause}. {self.cure}"


def raise_blocking(problems: Iterable[Problem]) -> None:
    raise_all(str(problem) for problem in problems if problem.blocks)
