"""Make a folder ready for tasks that the keeper has placed here: the run's own, or a trial's."""

import re
from contextlib import suppress

from _tfherd_shared import task_values
from _tfherd_shared.claims import TRIAL
from _tfherd_shared.files import write_json, write_whole
from _tfherd_shared.records import CHIEF, Document, HostPlan, Launch, new_run_id
from launcher._links import files as link_files
from launcher._store import claims, history, spares
from launcher._store import lock as run_lock
from launcher._store import start as store
from launcher._store.run_folder import RunFolder, read_json

_FINISHED = f"{CHIEF}.finished"


def open_folder(queued: RunFolder, run: RunFolder, plan: HostPlan, trial: Document) -> Document:
    """`queued` is what the laptop deployed. `trial` is empty, or has the `id` and `settings` of one.

    Its `spare` is the folder to go on from, if its chief has come to the host of that.
    """
    own = [task for task in plan["tasks"] if task["host"] == run.host]
    if trial:
        is_chief = any(task["name"] == CHIEF for task in own)
        _prepare_trial(queued, run, plan, trial["id"], trial.get("spare", "") * is_chief)
        claims.publish(run, run.launch()["launch"], claims.devices_of(own), TRIAL)
    vacate(run)
    write_json(run.frozen / "plan.json", plan)
    link_files.write_rules(run.frozen, plan, run.host, link_files.read(queued.frozen))
    scripts = read_json(queued.frozen / "scripts.json")
    of_tasks = task_values.of_tasks(plan["tasks"], plan["queue"]["chief_name"], plan["rules"]["built_in"])
    for name in (task["name"] for task in own):
        values = of_tasks[name] | {"run": plan["name"]}
        known = values | {"data_dir": scripts["data_dir"], "model_dir": str(run.root / "model")}
        values |= {key: _with_placeholders(text, known) for key, text in trial.get("settings", {}).items()}
        write_whole(
            run.frozen / f"{name}.sh", task_values.filled(scripts[task_values.script_of(name)], values)
        )
    has_finished = bool(trial) and (run.frozen / _FINISHED).exists()
    return {"launch": run.launch() | history.of_the_launch(run.root), "has_finished": has_finished}


def vacate(run: RunFolder) -> None:
    """Remove the launch scripts of the placement before, by which a fetch tells whose logs are current."""
    for script in run.frozen.glob("*-*.sh"):
        script.unlink()


def note_finished(run: RunFolder) -> None:
    """A keeper that is killed may never hear of it, and the next must not run that trial again."""
    (run.frozen / _FINISHED).touch()


def _prepare_trial(sweep: RunFolder, run: RunFolder, plan: HostPlan, first_id: str, spare: str) -> None:
    launch = sweep.launch()
    with run_lock.exclusive(run.root):
        before = history.read(run.root)
        goes_on = first_id in before.get("continues", ())
        if before["launch"] != launch["launch"]:
            launch |= _history(run, before, first_id, launch["launch"]) | {"sweep": sweep.root.name}
            if spare:
                launch |= _history_after(history.document(run.root / spare / spares.ABOUT), first_id, launch)
            store.prepare(run.root, plan, launch, sweep.root, spare)
            run.stop_request.unlink(missing_ok=True)
    run.frozen.mkdir(parents=True, exist_ok=True)
    if not goes_on:
        (run.frozen / _FINISHED).unlink(missing_ok=True)
    write_json(run.frozen / "launch.json", launch | history.of_the_launch(run.root))
    with suppress(OSError):
        (run.frozen / "warnings").unlink()


def _history(run: RunFolder, before: Document, first_id: str, launch: str) -> Launch:
    """Each host works it out by itself, and only the chief's has a model to lose."""
    new: Launch = {
        "id": first_id,
        "parent": None,
        "continues": [first_id],
        "launches": [launch],
        "seed": None,
    }
    if first_id not in before.get("continues", ()):
        return new
    new |= {"id": before["id"], "parent": before["parent"], "continues": before["continues"]}
    new |= {"launches": [*before["launches"], launch]}
    if run.record.exists() and history.model_is_lost(run.root):
        branch = new_run_id()
        new |= {"id": branch, "parent": before["id"], "continues": [*before["continues"], branch]}
    return new


def _history_after(spare: Document, first_id: str, launch: Launch) -> Launch:
    if not spare:
        raise OSError("its spare has just been removed")
    record, new_id = spare["record"], new_run_id()
    launches = [*record["launches"], launch["launch"]]
    return {"id": new_id, "parent": record["id"], "continues": [first_id, new_id], "launches": launches}


def _with_placeholders(text: str, values: dict[str, str]) -> str:
    return re.sub(r"\{\{\s*(\w+)\s*\}\}", lambda found: values.get(found[1], found[0]), text)
