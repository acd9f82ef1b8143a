"""run.json: where the run stands, and what is needed to repeat it."""

from collections.abc import Mapping

from launcher._keeper.machine import Seen, State
from launcher._store.run_folder import Document

FORMAT = 2


def compose(
    plan: Document,
    launch: Document,
    began_at: float,
    state: State,
    seen: Seen,
    started_at: Mapping[str, float],
    progress: Document,
) -> Document:
    """Times are Unix seconds, all by the clock of the chief's host."""
    ended = state.phase == "ended"
    fault = state.fault
    return {
        "format": FORMAT,
        "name": plan["name"],
        "id": launch["id"],
        "launch": launch["launch"],
        "parent": launch.get("parent"),
        "launches": launch.get("launches", [launch["launch"]]),
        "origin": launch.get("claim", {}).get("origin"),
        "state": state.outcome if ended else "running",
        "phase": state.phase,
        "started_at": round(began_at, 3),
        "ended_at": round(state.since, 3) if ended else None,
        "restarts": state.restarts,
        "fault": fault and {"cause": fault.cause, "task": fault.task, "host": fault.host},
        "global_step": 0,
        "metrics": {},
        **progress,
        "tasks": [_task(task, seen, started_at, ended) for task in plan["tasks"]],
        **plan["to_repeat"],
    }


def _task(task: Document, seen: Seen, started_at: Mapping[str, float], run_ended: bool) -> Document:
    name = task["name"]
    ended = seen.tasks.get(name)
    if name not in seen.tasks:
        state = "not started"
    else:
        state = "exited" if ended else "lost" if run_ended else "running"
    return {
        **task,
        "state": state,
        "started_at": started_at.get(name) if name in seen.tasks else None,
        "ended_at": ended and round(ended.at, 3),
        "exit_code": ended and ended.code,
    }
