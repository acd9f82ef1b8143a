"""What a fetch brought from one host, and what it left there."""

from dataclasses import dataclass, field

from tfherd._hosts.facts import Document


@dataclass
class Fetched:
    files: set[str] = field(default_factory=set)
    received: int = 0
    changed_record: bool = False
    record: Document = field(default_factory=dict)  # of the run, as the files were fetched
    unfinished: set[str] = field(default_factory=set)  # held back, since the host is still writing them
    left_out: dict[str, str] = field(default_factory=dict)  # of model and logs, each with the reason
    elsewhere: list[str] = field(default_factory=list)  # what only --all brings
