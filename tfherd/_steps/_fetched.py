"""What a fetch brought from one host, and what it left there."""

from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Literal

from _tfherd_shared.records import RunRecord
from tfherd._context.store import Field, Store
from tfherd._steps._trials import OnHost

Extent = Literal["events", "curves", "fetch", "all"]  # curves are a trial's events and logs


class LeftOut(Enum):
    UNREADABLE = "it cannot be read there"
    DIFFERENT = "the copy that arrived differs from the host's file"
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

    def after(self, before: "Fetched") -> "Fetched":
        """What came adds up. What was left is as the last pass found it."""
        return replace(
            self,
            files=before.files | self.files,
            received=before.received + self.received,
            changed_record=before.changed_record or self.changed_record,
        )

    def add(self, more: "Fetched") -> None:
        self.files |= more.files
        self.received += more.received
        self.changed_record |= more.changed_record
        self.left_out |= more.left_out

    def add_trial(self, name: str, trial: "Fetched", with_the_rest: bool) -> None:
        self.files |= {f"{name}/{path}" for path in trial.files}
        self.received += trial.received
        self.changed_record |= trial.changed_record
        self.unfinished |= {f"{name}/{path}" for path in trial.unfinished}
        self.left_out |= {f"{name}/{path}": why for path, why in trial.left_out.items()}
        self.elsewhere += [f"{name}/{path}" for path in trial.elsewhere if with_the_rest]


class OfTrials(Store):
    """By host, and in each by the trial's name."""

    fetched = Field[dict[str, Fetched]]()
    done = Field[dict[str, str]]()  # how each stood then, and what was asked of it
    others = Field[dict[str, OnHost]]()  # whose chief is another host
