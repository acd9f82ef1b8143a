"""A spare is a second host's copy of the chief's newest checkpoints. docs/results.md tells what it holds.

Files whose names differ only in a count, as ckpt-100.pt and ckpt-200.pt do, are saves of one series.
"""

from __future__ import annotations

import re
from typing import TypedDict

from _tfherd_shared.records import RunRecord

FORMAT = 1
LIST = "checkpoint"  # TensorFlow's
PART = re.compile(r"(.*)\.(index|meta|data-\d+-of-\d+)")  # a checkpoint's prefix, and one of its endings
GROWS = re.compile(r"tfevents[^/]*$|\.(log|log\.1|txt|csv|tsv|jsonl)$")  # of use at any length

_WEIGHTS = re.compile(
    r"\.(index|meta|data-\d+-of-\d+|h5|hdf5|keras|pt|pth|pth\.tar|ckpt|safetensors|bin|np[yz]|pkl|pickle"
    r"|joblib|msgpack|pb|onnx)$|\.ckpt-\d+$",
    re.IGNORECASE,
)
# The first choice passes over numbers that tell the pieces of one save apart.
_NUMBER = re.compile(
    r"(?:rank|shard|part|fold|layer)[-_]?\d+|\d+-of-\d+"
    r"|(?:(?<![a-z\d])|epoch|step|iter|ckpt|checkpoint|model|weights|loss|acc)(\d+)",
    re.IGNORECASE,
)


class _OfSomeFiles(TypedDict, total=False):
    key: str  # of its content, once it has arrived
    link: str  # where it leads
    checkpoint_list: str  # its text
    generation: str


class SpareFile(_OfSomeFiles):
    size: int
    mtime_ns: int  # of the original
    series: str


class Spare(TypedDict):
    """spare.json"""

    format: int
    folder: str  # in the run's, on the host that has it
    chief: str  # the host that it came from
    taken_at: float  # by that host's clock
    checkpoint: str | None  # the newest, by its path in the run's folder
    step: int | None
    record: RunRecord  # as it was then
    files: dict[str, SpareFile]  # by path in the run's folder


def age_of(spare: Spare) -> tuple[int, float]:
    """More for a later one. Only within a launch are the times by one clock."""
    return len(spare["record"]["launches"]), spare["taken_at"]


def is_weights(name: str) -> bool:
    """As far as a name tells."""
    return bool(_WEIGHTS.search(name))


def is_list(name: str) -> bool:
    return name.rpartition("/")[2] == LIST


def save_of(name: str, within: str = "") -> str:
    """The file, checkpoint prefix or numbered folder that `name` belongs to, below the folder `within`."""
    part = PART.fullmatch(name)
    path = within
    for piece in (part[1] if part else name)[len(within) :].split("/"):
        path += piece
        if numbers(piece):
            return path
        path += "/"
    return path[:-1]


def series_of(name: str, within: str = "") -> str:
    return within + pattern_of(save_of(name, within)[len(within) :])


def pattern_of(name: str) -> str:
    """The same for the like file of each save."""
    return _NUMBER.sub(lambda found: found[0].replace(found[1], "#") if found[1] else found[0], name)


def numbers(name: str) -> list[int]:
    return [int(number) for number in _NUMBER.findall(name) if number]
