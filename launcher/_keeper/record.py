"""run.json: where the run stands, and what is needed to repeat it."""

from collections.abc import Mapping
from typing import Literal, cast

from _tfherd_shared.records import FORMAT, HostPlan, Launch, PlannedTask, Progress, RunRecord, TaskRecord
from launcher._keeper.machine import Seen, State


def compose(
    plan: HostPlan,
    launch: Launch,
    began_at: float,
    state: State,
    seen: Seen,
    started_at: Mapping[str, float],
    progress: Progress,
) -> RunRecord:
    """Times are Unix seconds, all by the clock of the chief's host."""
    ended = state.phase == "ended"
    unended: Literal["queued", "running"] = "queued" if state.phase == "queued" else "running"
    fault = state.fault
    record: RunRecord = {
        "format": FORMAT,
        "name": plan["name"],
        "id": launch["id"],
        "launch": launch["launch"],
        "parent": launch.get("parent"),
        "launches": launch.get("launches", [launch["launch"]]),
        "origin": launch.get("claim", {}).get("origin"),
        "git": launch.get("git"),
        "state": state.outcome if ended and state.outcome else unended,
        "phase": state.phase,
        "started_at": round(began_at, 3),
        "ended_at": round(state.since, 3) if ended else None,
        "restarts": state.restarts,
        "restarts_earned": state.earned,
        "fault": {"cause": fault.cause, "task": fault.task, "host": fault.host} if fault else None,
        "global_step": 0,
        "metrics": {},
    }
    tasks = [_task(task, seen, started_at, ended) for task in plan["tasks"]]
    return cast(RunRecord, {**record, **progress, "tasks": tasks, **plan["to_repeat"]})


def _task(task: PlannedTask, seen: Seen, started_at: Mapping[str, float], run_ended: bool) -> TaskRecord:
    name = task["name"]
    ended = seen.tasks.get(name)
    is_started = name in seen.tasks
    return {
        **task,
        "state": ("exited" if ended else "lost" if run_ended else "running") if is_started else "not started",
        "started_at": started_at.get(name) if is_started else None,
        "ended_at": round(ended.at, 3) if ended else None,
        "exit_code": ended.code if ended else None,
    }
