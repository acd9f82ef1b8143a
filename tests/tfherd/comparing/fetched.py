"""Run folders as a fetch leaves them."""

import json
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event

from _tfherd_shared.records import trial_name
from tfherd._data.records import _framed
from tfherd._job.schema import Job


def events(folder: Path, number: int = 1, **curves: dict[int, float]) -> Path:
    path = folder / f"events.out.tfevents.{number}.host"
    folder.mkdir(parents=True, exist_ok=True)
    written = [] if path.exists() else [Event(file_version="brain.Event:2")]
    for tag, curve in curves.items():
        written += [
            Event(step=step, wall_time=1.5e9, summary={"value": [{"tag": tag, "simple_value": value}]})
            for step, value in curve.items()
        ]
    with path.open("ab") as file:
        file.writelines(_framed(event.SerializeToString()) for event in written)
    return path


def lines(folder: Path, **curves: dict[int, float]) -> None:
    (folder / "model").mkdir(parents=True, exist_ok=True)
    with (folder / "model/metrics.jsonl").open("a") as file:
        for name, curve in curves.items():
            file.writelines(json.dumps({"step": step, name: value}) + "\n" for step, value in curve.items())


def run(runs: Path, name: str, metrics: dict | None = None, job: dict | None = None, **keys) -> Path:
    resolved = Job.model_validate({"name": name, **(job or {})})
    record = {
        "format": 2,
        "name": name,
        "id": f"id-of-{name}",
        "state": "succeeded",
        "global_step": 100,
        "metrics": metrics or {},
        "tasks": [{"name": "worker-0", "host": "node1", "port": 2222}],
        "job": resolved.model_dump(mode="json") | {"env": dict.fromkeys(resolved.env, "(not recorded)")},
        "versions": {"release": "0.1.0", "code": None, "data": "d" * 32},
        **keys,
    }
    (runs / name).mkdir(parents=True, exist_ok=True)
    (runs / name / "run.json").write_text(json.dumps(record))
    return runs / name


def sweep(
    runs: Path, name: str, trials: list[tuple], best: int, job: dict | None = None, **goal
) -> list[Path]:
    """Each trial is its state, its score and its settings. Returns their folders."""
    ((direction, metric),) = goal.items()
    judged = {"metric": metric, "direction": direction}
    listed, folders = [], []
    for number, (state, score, settings) in enumerate(trials, 1):
        own = {"number": number, "settings": settings, "score": score}
        listed.append({"name": trial_name(name, number), "state": state, "step": 100, **own})
        of_sweep = {"sweep": name, "sweep_id": f"id-of-{name}", "pruned": state == "pruned", **judged, **own}
        ended = "stopped" if state == "pruned" else state
        folders.append(run(runs, trial_name(name, number), None, job, state=ended, trial=of_sweep))
    whole = {**judged, "planned": len(trials), "best": trial_name(name, best), "trials": listed}
    run(runs, name, None, job, tasks=[], sweep=whole)
    return folders
