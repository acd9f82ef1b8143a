"""An id names one history, and each start adds a launch to it. Pure: it compares records."""

from _tfherd_shared.records import CHIEF, Launch, RunRecord, is_live
from tfherd._hosts.facts import Facts

_MOST_LAUNCHES = 200  # results from further back are moved aside, not updated


def launches(record: RunRecord | Launch) -> list[str]:
    """Oldest first, through the histories that it came from. Format 1 knew only the last."""
    return list(record.get("launches") or filter(None, [record.get("launch")]))


def continues(later: RunRecord, earlier: RunRecord) -> bool:
    """Whether `later` is known to be the same state of the same history, or one that came of it."""
    if not (later and earlier.get("launch")):
        return True
    if later["id"] != earlier.get("id"):
        return False
    if later["launch"] == earlier["launch"]:
        return is_live(later) or bool(later["ended_at"]) or not earlier.get("ended_at")
    if "launches" in later and "launches" in earlier:
        return earlier["launch"] in launches(later)
    return earlier["launch"] in launches(later) or bool(
        _chief_address(later) == _chief_address(earlier)
        and later["started_at"] > earlier["started_at"]
        and later["global_step"] >= earlier["global_step"]
    )


def precedes(earlier: RunRecord, later: RunRecord) -> bool:
    """Whether `later` is known to have come after."""
    if not (earlier and later.get("launch")) or continues(earlier, later):
        return False
    is_same_history = earlier["id"] == later["id"]
    if earlier["launch"] == later["launch"]:
        return bool(is_same_history) or later.get("parent") == earlier["id"]
    is_older_of_format_1 = "launches" not in earlier and earlier["started_at"] < later["started_at"]
    return earlier["launch"] in launches(later) or (is_same_history and is_older_of_format_1)


def of_a_resume(chief: Facts, launch: str, new_id: str | None) -> Launch:
    """With a `new_id`, the history branches, and the hosts' files stay where they are."""
    before = chief.history or chief.run.record
    last_id = chief.run_id or before.get("id", "")
    continued = chief.history.get("continues") or [last_id]
    if new_id:
        return of_a_new_history(last_id, before, launch, new_id) | {"continues": [*continued, new_id]}
    kept = Launch(parent=before.get("parent"), seeded_with=chief.history.get("seeded_with"))
    kept["spare_of"] = chief.history.get("spare_of")
    return of_a_new_history(None, before, launch, last_id) | kept | {"continues": continued}


def of_a_new_history(parent: str | None, before: RunRecord | Launch, launch: str, new_id: str) -> Launch:
    """`before` is the parent's record or history, where it is known."""
    chain = [*launches(before), launch][-_MOST_LAUNCHES:]
    return {"id": new_id, "launch": launch, "parent": parent, "continues": [new_id], "launches": chain}


def _chief_address(record: RunRecord) -> str | None:
    return next((task.get("address") for task in record["tasks"] if task["name"] == CHIEF), None)
