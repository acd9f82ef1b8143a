"""The calls of survey.py for many of a sweep's trials at once. `run` is the sweep's folder."""

from contextlib import suppress
from pathlib import Path

from _tfherd_shared.records import CHIEF, Document, trial_number
from launcher._store import claims, history, lock, spares, survey


def index(run: Path, listed: list[str]) -> Document:
    """Of any history of the sweep. `listed` are those that its record names."""
    found = {}
    for folder in sorted(run.parent.glob(f"{run.name}-trial-*")):
        if trial_number(run.name, folder.name) is None or not folder.is_dir():
            continue
        about, record = history.read(folder), history.document(folder / "run.json")
        if record and record.get("launch") == about["launch"]:
            is_a_trial = record.get("trial", {}).get("sweep") == run.name
        else:  # one with no id holds only what `evaluate` has sent, after the trial was cleaned
            is_a_trial = about.get("sweep") == run.name if about["id"] else folder.name in listed
            is_a_trial = is_a_trial or any("trial" in each["record"] for each in spares.held(folder))
            record = {}
        if is_a_trial:
            found[folder.name] = {
                "sweep_id": record.get("trial", {}).get("sweep_id"),
                "chief": next(
                    (t["host"] for t in record.get("tasks", []) if t["name"] == CHIEF), record.get("chief")
                ),
                "has_record": bool(record),
                "has_spares": any(folder.glob(f"{spares.FOLDER}/*")),
                "mark": "" if claims.is_running(folder) else f"{about['launch']} {history.ended_at(folder)}",
            }
    return found


def look(run: Path, purposes: dict[str, str]) -> Document:
    """For a fetch, each stays locked until this process ends."""
    for name, purpose in purposes.items():
        if purpose != "clean":
            lock.share(run.with_name(name))
    return {name: survey.look(run.with_name(name), purpose) for name, purpose in purposes.items()}


def launches(run: Path, names: list[str]) -> dict[str, str]:
    return {name: history.read(run.with_name(name))["launch"] for name in names}


def acknowledge(run: Path, receipts: dict[str, Document]) -> None:
    for name, arguments in receipts.items():
        survey.acknowledge(run.with_name(name), **arguments)


def remove(run: Path, held: dict[str, list[str] | None], removal: str, trash: str) -> Document:
    """By name, what `removal` said. One that has changed since it was looked at is kept, and left out."""
    said = {}
    for name, keys in held.items():
        with suppress(survey.Changed):
            said[name] = survey.remove(run.with_name(name), keys, removal, f"{trash}/{name}")
    return said
