"""What a fetch brought from one host, and what it left there."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from _tfherd_shared.records import RunRecord

Extent = Literal["events", "fetch", "all"]


class LeftOut(Enum):
    UNREADABLE = "it cannot be read there"
    DIFFERENT = "it did not arrive as it is there"
    LINK = "it is a link that leads out of the run"
    EMPTY_LIST = "it names no whole checkpoint"
    BROKEN = "the checkpoint is not whole there"


@dataclass
class Fetched:
    files: set[str] = field(default_factory=set)
    received: int = 0
    changed_record: bool = False
    record: RunRecord = field(default_factory=RunRecord)  # of the run, as the files were fetched
    unfinished: set[str] = field(default_factory=set)  # held back, since the host is still writing them
    left_out: dict[str, LeftOut] = field(default_factory=dict)  # of model and logs
    elsewhere: list[str] = field(default_factory=list)  # what only --all brings
