"""What to fetch from a host, and where to."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Order:
    source: str  # a folder, relative to tfherd_home
    names: list[str]  # files and folders in it
    unfinished: list[str]  # patterns to leave out
    only: str  # the pattern that a file's name must match
    target: Path  # what is here already does not travel
    waiting: Path  # where the rest arrives, and where a cut transfer is taken up
