"""When a spare stands in for the chief's disk, and which of its files are the only copies. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from _tfherd_shared import spares
from _tfherd_shared.records import Document, Launch, RunRecord
from _tfherd_shared.spares import GROWS, Spare
from tfherd._hosts.facts import Facts
from tfherd._results.history import order


class Held(NamedTuple):
    host: str
    spare: Spare

    def summary(self) -> Document:
        about: Mapping[str, object] = self.spare
        return {"host": self.host} | {key: about[key] for key in ("step", "checkpoint", "taken_at")}


@dataclass(frozen=True)
class Original:
    """What a laptop or the chief's host has of a history."""

    record: RunRecord
    times: Mapping[str, int]  # by path in the run's folder; those of the chief's disk


def newest(facts: Mapping[str, Facts], run_id: str) -> Held | None:
    own = (each for each in _all(facts) if each.spare["record"]["id"] == run_id)
    return max(own, key=_age, default=None)


def stranded(facts: Mapping[str, Facts]) -> Held | None:
    """The spare of the run's last history, if none of these hosts has that history itself."""
    originals = [found.run.record for found in facts.values() if found.run.record and not found.run.is_copy]
    held = _all(facts)

    def is_the_last(record: RunRecord) -> bool:
        others: list[RunRecord | Launch] = [each.spare["record"] for each in held]
        # A start from this very spare that has left none of its own does not count.
        others += [
            found.history
            for found in facts.values()
            if not (found.history.get("spare_of") and found.history.get("parent") == record["id"])
        ]
        return not any(
            other["id"] != record["id"]
            and record["launch"] in order.launches(other)
            and (other["launch"] != record["launch"] or other.get("parent") == record["id"])
            for other in others
            if other
        ) and all(each["launch"] in order.launches(record)[:-1] for each in originals)

    return max((each for each in held if is_the_last(each.spare["record"])), key=_age, default=None)


def not_superseded(spare: Spare, originals: Iterable[Original]) -> set[str]:
    """Its files of which the run has not made later saves. Lists only name other files, and are left out."""
    left = {name for name, file in spare["files"].items() if "checkpoint_list" not in file}
    for original in (each for each in originals if each.record.get("id") == spare["record"]["id"]):
        superseded = _superseded(spare, original)
        has_gone_on = any(not GROWS.search(name) for name in superseded)
        if has_gone_on and original.record["ended_at"] and order.continues(original.record, spare["record"]):
            superseded |= {name for name in left if name.startswith("model/")}  # the run has removed the rest
        left -= superseded
    return left


def to_resume_from(times: Mapping[str, int]) -> list[str]:
    """Of each series, the newest save. A copy of a folder has new times, so its number counts too."""
    by_pattern = defaultdict(list)
    for name in times:
        by_pattern[name if GROWS.search(name) else spares.pattern_of(name)].append(name)
    return sorted(
        {max(names, key=key) for names in by_pattern.values() for key in (times.__getitem__, spares.numbers)}
    )


def is_behind(record: RunRecord, other: RunRecord) -> bool:
    """Of two states of one history."""
    is_same_launch = record["launch"] == other["launch"]
    return order.precedes(record, other) or (
        is_same_launch and not record["ended_at"] and record["global_step"] < other["global_step"]
    )


def _superseded(spare: Spare, original: Original) -> set[str]:
    """A later time alone may be that of a copy, or of an edit."""
    if spare["record"]["ended_at"] and original.record["launch"] == spare["record"]["launch"]:
        return set()  # no task has saved since
    is_ahead = not is_behind(original.record, spare["record"])
    by_pattern = defaultdict(list)
    for name in original.times:
        by_pattern[spares.pattern_of(name)].append(name)
    return {
        name
        for name, file in spare["files"].items()
        for other in by_pattern[spares.pattern_of(name)]
        if "checkpoint_list" not in file
        and original.times[other] > file["mtime_ns"]
        and (is_ahead or spares.numbers(other) > spares.numbers(name))
    }


def _all(facts: Mapping[str, Facts]) -> list[Held]:
    return [Held(host, spare) for host, found in facts.items() for spare in found.spares]


def _age(held: Held) -> tuple[int, float]:
    return spares.age_of(held.spare)
