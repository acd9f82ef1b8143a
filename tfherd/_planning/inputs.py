"""inputs.json: all that counts as a change to a run. Ports, chosen GPUs and the laptop's paths do not."""

import hashlib
from collections.abc import Iterator
from typing import Any

from _tfherd_shared.records import Document
from tfherd._hosts.inventory import Cluster
from tfherd._job import trainer_flags
from tfherd._job.schema import Job
from tfherd._planning import plan

_FORMAT = 1


def describe(
    job: Job, cluster: Cluster, code: str | None, data: str | None, requirements: str | None = None
) -> Document:
    """Defaults are left out, so that a release with a new key or flag does not see a change."""
    cluster = cluster.as_listed or cluster
    resolved = job.model_dump(
        mode="json",
        exclude={"name", "code", "ship_anyway", "data", "args", "env", "requirements"},
        exclude_defaults=True,
    )
    hosts = list(cluster.hosts) if job._takes_any_hosts else cluster.task_hosts  # whether or not they are up
    env = job.env | {
        f"{key} on {host}": text for host in hosts for key, text in cluster.hosts[host].settings.env.items()
    }
    setups = {host: cluster.hosts[host].settings.setup for host in hosts}
    env |= {f"tfherd_setup of {host}": text for host, text in setups.items() if text}
    return {
        "format": _FORMAT,
        **resolved,
        "args": trainer_flags.without_defaults(job.args) if job.built_in else job.args,
        "env": {key: hashlib.sha256(f"{job.name} {text}".encode()).hexdigest() for key, text in env.items()},
        "code": code,
        "data": data,
        **({"requirements": requirements} if requirements else {}),
        **({} if job._takes_any_hosts else _layout(job, cluster)),
    }


def _layout(job: Job, cluster: Cluster) -> Document:
    return {
        "tasks": {
            f"{name}-{index}": host for (name, index), host in plan.hosts_of_tasks(job, cluster).items()
        },
        "hosts": {
            host: cluster.hosts[host].settings.model_dump(
                by_alias=True, exclude={"workers", "env", "setup"}, exclude_defaults=True
            )
            for host in cluster.task_hosts
        },
    }


def changes(before: Document, after: Document) -> list[str]:
    if "command" not in before and "command" not in after:  # name the trainer's defaults by their values
        flags = sorted({*before.get("args", {}), *after.get("args", {})} & trainer_flags.names())
        before, after = (_with_flags(inputs, flags) for inputs in (before, after))
    return list(_changes(before, after, ""))


def _with_flags(inputs: Document, flags: list[str]) -> Document:
    args = inputs.get("args", {})
    return {**inputs, "args": args | {name: trainer_flags.value(args, name) for name in flags}}


def _changes(before: Document, after: Document, place: str) -> Iterator[str]:
    for key in {**after, **before}:
        old, new = before.get(key), after.get(key)
        if old == new:
            continue
        if not place and key in ("tasks", "hosts") and None in (old, new):
            continue  # told as a change of `workers`
        if place == "hosts." and None in (old, new):
            continue  # told under `tasks`
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _changes(old, new, f"{place}{key}.")
        elif place == "env." or (not place and key in ("code", "data", "command", "requirements", "on_end")):
            yield key if key.startswith("tfherd_setup of ") else f"{place}{key}"
        elif place == "tasks.":
            yield f"hosts ({key}: {old or 'none'} -> {new or 'none'})"
        else:
            absent = "not set" if place == "args." else "default"
            yield f"{place}{key} ({_shown(old, absent)} -> {_shown(new, absent)})"


def _shown(value: Any, absent: str) -> str:
    if isinstance(value, list):
        return ",".join(map(str, value)) or "none"
    return absent if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)
