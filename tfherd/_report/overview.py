"""All runs and all GPUs, as tables and as JSON."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from _tfherd_shared.records import Document
from tfherd._base import wording
from tfherd._hosts.overview import Process
from tfherd._planning.listing import Listed
from tfherd._planning.occupancy import Card, Slots
from tfherd._report import status

_MOST_HOSTS_NAMED = 3
_LEAST_BYTES_TOLD = 1_000_000
_UNITS_OF_AGE = {"d": 86400, "h": 3600, "min": 60}


def runs_as_json(runs: Sequence[Listed], down: Sequence[str], now: float) -> str:
    listed = [{**vars(run), "age_seconds": _age(run, now)} for run in runs]
    return json.dumps({"runs": listed, "unreached": down}, indent=2)


def runs_as_text(runs: Sequence[Listed], shared_bytes: int, now: float) -> str:
    if not runs:
        return "No runs on these hosts."
    best = {run.name: run.trials["best"] for run in runs if run.trials}
    rows = [
        [
            ("  " if run.sweep in best else "") + run.name,
            run.state + (f" (place {run.place})" if run.place else ""),
            _hosts(run.hosts),
            _step(run),
            _score(run) + (" *" if best.get(run.sweep or "") == run.name else ""),
            _since(_age(run, now)),
            "-" if run.disk_bytes is None else wording.size(run.disk_bytes),
            "yes" if run.fetched else "partly" if run.on_laptop else "no",
        ]
        for run in runs
    ]
    table = _table(("NAME", "STATE", "HOSTS", "STEP", "SCORE", "AGE", "DISK", "FETCHED"), rows)
    if shared_bytes < _LEAST_BYTES_TOLD:
        return table
    return f"{table}\n\nThe runs share another {wording.size(shared_bytes)} of code and data."


def gpus_as_json(cards: Sequence[Card], slots: Sequence[Slots], down: Sequence[str]) -> str:
    return json.dumps(
        {"gpus": [*map(_card, cards)], "slots": [*map(vars, slots)], "unreached": down}, indent=2
    )


def gpus_as_text(cards: Sequence[Card], slots: Sequence[Slots]) -> str:
    rows = [
        [
            card.host,
            f"{card.gpu.index}  {card.gpu.name}",
            card.gpu.memory,
            "-" if card.gpu.busy_percent is None else f"{card.gpu.busy_percent}%",
            ", ".join([*card.runs, *map(_process, card.others)]) or _unheld(card),
            ", ".join(card.waiting) or "-",
        ]
        for card in cards
    ]
    for each in slots:
        holders = [name if count == 1 else f"{name} ({count})" for name, count in Counter(each.runs).items()]
        rows.append(
            [
                *(each.host, f"CPU, {wording.counted(each.total, 'slot')}", "-"),
                f"{len(each.runs)} of {each.total}",
                ", ".join(holders) or "free",
                ", ".join(each.waiting) or "-",
            ]
        )
    return _table(("HOST", "GPU", "MEMORY", "USE", "HELD BY", "WAITING"), rows)


def _card(card: Card) -> Document:
    return {
        "host": card.host,
        "index": card.gpu.index,
        "name": card.gpu.name,
        "state": card.state,
        "used_mebibytes": card.gpu.used_mebibytes,
        "total_mebibytes": card.gpu.total_mebibytes,
        "busy_percent": card.gpu.busy_percent,
        "runs": card.runs,
        "others": [{"user": each.user, "pid": each.pid, "program": each.program} for each in card.others],
        "waiting": card.waiting,
    }


def _unheld(card: Card) -> str:
    if card.state == "busy":
        return "split by MIG" if card.gpu.is_mig else "someone else"
    return {"broken": "out of order", "excluded": "idle, not for this inventory"}.get(card.state, "free")


def _process(process: Process) -> str:
    return f"{process.user or 'someone else'} ({PurePosixPath(process.program).name}, pid {process.pid})"


def _hosts(hosts: Sequence[str]) -> str:
    return (
        ",".join(hosts) or "-" if len(hosts) <= _MOST_HOSTS_NAMED else f"{hosts[0]} and {len(hosts) - 1} more"
    )


def _step(run: Listed) -> str:
    if run.trials:
        return f"{run.trials['finished']}/{run.trials['planned']} trials"
    return f"{run.step or 0:,}/{run.max_steps:,}" if run.max_steps else f"{run.step:,}" if run.step else "-"


def _score(run: Listed) -> str:
    if run.score is None:
        return "-"
    return f"{run.metric} {run.score:.4g}" + ("" if run.score_is_best else " (last)")


def _age(run: Listed, now: float) -> int | None:
    return None if run.started_at is None else max(0, round(now - run.started_at))


def _since(seconds: int | None) -> str:
    if seconds is None:
        return "-"
    units = (f"{seconds // length} {unit}" for unit, length in _UNITS_OF_AGE.items() if seconds >= 2 * length)
    return next(units, f"{seconds} s")


def _table(header: Sequence[str], rows: list[list[str]]) -> str:
    return status.table(header, [[*map(wording.printable, row)] for row in rows])
