"""A run's results on one host, as launcher/_store/survey.py tells them."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from _tfherd_shared.records import Document, RunRecord
from _tfherd_shared.spares import Spare
from tfherd._hosts.facts import RunOnHost
from tfherd._planning import redeploy
from tfherd._transport.parcels import refuse_outside


@dataclass(frozen=True, slots=True)
class File:
    size: int
    mtime_ns: int
    key: str | None  # of its content; empty while tasks write; None if it cannot be read
    link: str | None = None  # where it leads
    is_shipped: bool = False  # a copy of something that a laptop sent
    changed_after_the_end: bool = False  # and so not by a task
    generation: str = ""  # of a model's file: new if tasks found it missing when they started
    checkpoint_list: str = ""
    is_put_off: bool = False  # of a trial of which only the curves and logs are wanted


@dataclass(frozen=True)
class History:
    folder: str  # in the run's folder: empty for the present one, or earlier/ID
    id: str
    launch: str
    record: RunRecord
    tasks: list[str]  # of the last launch, on this host
    is_live: bool
    was_collected: bool
    files: dict[str, File]
    hosts: Sequence[str] = ()  # as the last launch called those that have this folder

    @property
    def has_the_model(self) -> bool:
        """A former chief that has since been a mere worker still has its old record."""
        return bool(self.record) and (bool(self.folder) or self.record.get("launch") == self.launch)

    def path(self, name: str) -> str:
        return f"{self.folder}/{name}" if self.folder else name


@dataclass(frozen=True)
class Receipt:
    """What one laptop held at its last fetch."""

    machine: str
    runs: str
    holds: list[str]


@dataclass(frozen=True)
class Survey:
    histories: list[History]
    receipts: dict[str, Receipt]
    place: str  # the same for hosts that share a home
    has_unlisted_data: bool  # of format 1, in which shipped files and results cannot be told apart there
    spares: Sequence[Spare] = ()  # only for a clean

    @classmethod
    def parse(cls, host: str, answer: Document) -> "Survey":
        return replace(
            cls(**answer),
            histories=[_history(host, each) for each in answer["histories"]],
            receipts={
                laptop: Receipt(each["machine"], each["runs"], each["holds"])
                for laptop, each in answer["receipts"].items()
                if each
            },
        )

    def with_shipped(self, keys: Collection[str | None]) -> "Survey":
        def marked(files: dict[str, File]) -> dict[str, File]:
            return {name: replace(f, is_shipped=True) if f.key in keys else f for name, f in files.items()}

        return replace(self, histories=[replace(each, files=marked(each.files)) for each in self.histories])


def _history(host: str, found: Document) -> History:
    refuse_outside(host, found["files"])
    record: RunRecord = (
        found["record"] if {"id", "launch", "state", "tasks"} <= found["record"].keys() else {}
    )
    run_id = (
        record["id"]
        if record and not found["folder"] and record["launch"] == found["launch"]
        else found["id"]
    )
    return replace(
        History(**found),
        id=re.sub(r"[^\w-]", "_", run_id) or "unknown",
        record=redeploy.standing(RunOnHost(record, (found["launch"],) * found["is_live"])),
        files={name: File(**file) for name, file in found["files"].items()},
    )
