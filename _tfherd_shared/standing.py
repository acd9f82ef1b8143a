"""What a run's record means once its keeper, who alone writes it, is gone."""

from __future__ import annotations

from collections.abc import Sequence

from _tfherd_shared.records import CHIEF, FaultRecord, PlannedTask, RunRecord, TaskRecord, is_live


def without_keeper(record: RunRecord) -> RunRecord:
    """The record, corrected if it says that the run goes on."""
    if not is_live(record):
        return record
    cause = f"The run's keeper on {keeper_of(record)} is gone (was the host rebooted, or the process killed?)"
    return {**_interrupted(record, cause), "state": "failed", "phase": "ended"}


def until_keeper_is_back(record: RunRecord) -> RunRecord:
    """For a run that goes on, and that cron starts again."""
    cause = (
        f"The run's keeper on {keeper_of(record)} is gone, and is expected back after a reboot; deploy "
        "again to bring it back at once"
    )
    return {**_interrupted(record, cause), "phase": "waiting"}


def _interrupted(record: RunRecord, cause: str) -> RunRecord:
    tasks: list[TaskRecord] = [
        {**task, "state": "lost"} if task["state"] == "running" else task for task in record["tasks"]
    ]
    fault: FaultRecord = {"cause": cause, "task": None, "host": keeper_of(record)}
    return {**record, "fault": fault, "tasks": tasks}


def keeper_of(record: RunRecord) -> str:
    return record.get("keeper") or chief_of(record)


def chief_of(record: RunRecord) -> str:
    """The keeper's host, for a sweep and for a run that has not been placed."""
    if "keeper" in record:
        return record["chief"] or record["keeper"]
    return chief_among(record["tasks"])


def chief_among(tasks: Sequence[PlannedTask]) -> str:
    return next(task["host"] for task in tasks if task["name"] == CHIEF)
