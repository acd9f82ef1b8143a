"""What a task is told of its place. The laptop works that out, or else the host that the keeper chose."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping, Sequence

from _tfherd_shared.records import CHIEF, PlannedTask


def of_tasks(tasks: Sequence[PlannedTask], chief_name: str, built_in: bool) -> dict[str, dict[str, str]]:
    """By task. `chief_name` is "worker" unless the first worker is a job of its own in the cluster."""

    def endpoints(job: str) -> list[str]:
        return [f"{task['address']}:{task['port']}" for task in tasks if task["name"].startswith(job)]

    workers, is_apart = endpoints("worker"), chief_name != "worker"
    jobs = {"ps": endpoints("ps"), chief_name: workers[:1]}
    jobs["worker"] = workers[is_apart:]
    if built_in:  # its chief must know whether to validate by itself
        jobs["evaluator"] = endpoints("evaluator")
    cluster = {job: listed for job, listed in jobs.items() if listed}
    common = {
        "ps_hosts": ",".join(endpoints("ps")),
        "worker_hosts": ",".join(workers),
        "chief_host": workers[0],
        "world_size": str(len(workers)),
        "master_addr": workers[0].rpartition(":")[0],
        "master_port": workers[0].rpartition(":")[2],
        "cluster_json": json.dumps(cluster),
    }
    values = {}
    for rank, task in enumerate(sorted(tasks, key=lambda task: not task["name"].startswith("worker"))):
        job, _, number = task["name"].partition("-")
        index = int(number)
        if is_apart and job == "worker":
            job, index = ("worker", index - 1) if index else (chief_name, 0)
        values[task["name"]] = {
            **common,
            "task": task["name"],
            "gpus": ",".join(map(str, task["gpus"])),
            "rank": str(rank),
            "job_name": job,
            "task_index": str(index),
            "tf_config": json.dumps({"cluster": cluster, "task": {"type": job, "index": index}}),
        }
    return values


def script_of(task: str) -> str:
    """Which of a queued run's launch scripts that task gets."""
    return task if task == CHIEF else task.partition("-")[0]


def gap(name: str) -> str:
    """Stands in a launch script for a value that is not known yet. No user's text holds a NUL."""
    return f"\0{name}\0"


def filled(script: str, values: Mapping[str, str]) -> str:
    """A word with a gap is always in single quotes, so any value stays text."""
    return re.sub("\0([^\0]*)\0", lambda found: values[found[1]].replace("'", "'\"'\"'"), script)
