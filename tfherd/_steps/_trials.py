"""The trials of a sweep that one host has."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from _tfherd_shared.records import RunRecord
from tfherd._context.step import HostStep
from tfherd._transport import calls as _calls

_BATCH = 100  # each holds a file open on the host, and a login may have only 1,024
_T = TypeVar("_T")


@dataclass(frozen=True)
class OnHost:
    """As launcher/_store/trials.py tells it."""

    has_record: bool
    has_spares: bool
    sweep_id: str | None  # this and the next are from its record
    chief: str | None
    mark: str  # the same for as long as no task writes; empty while one may


def may_be_on(step: HostStep, record: RunRecord) -> bool:
    """The run may have been a sweep in an earlier history only."""
    return step.reached(step.host) and bool(
        step.found.trials or ("sweep" in record and step.found.has_results)
    )


def index(step: HostStep, record: RunRecord) -> dict[str, OnHost]:
    """Never a run of the user's own that is merely named like one."""
    listed = [trial["name"] for trial in record["sweep"]["trials"]] if "sweep" in record else []
    with _calls.to(step.link) as calls:
        return {name: OnHost(**found) for name, found in calls("trials.index", listed=listed).items()}


def in_batches(by_name: Mapping[str, _T]) -> Iterator[dict[str, _T]]:
    rest = iter(by_name.items())
    while batch := dict(islice(rest, _BATCH)):
        yield batch
