"""Make a run's folder ready for a launch, keeping every result."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from _tfherd_shared.files import write_json
from _tfherd_shared.records import FORMAT, Document, HostPlan, Launch
from launcher._store import copies, history, own_file, results, shipping, survey, versions, work, work_folder
from launcher._store.copies import Copy
from launcher._store.results import Aside


def prepare(
    run: Path, plan: HostPlan, launch: Launch, shipped_to: Path | None = None, spare: str = ""
) -> list[Document]:
    """Under the run's lock. Returns notes for the laptop.

    A trial's files are `shipped_to` its sweep, and it may go on from a `spare` in its own folder.
    """
    before = history.read(run)
    if before["launch"] == launch["launch"]:  # a host that shares this home was quicker
        return []
    used, job = plan["to_repeat"]["versions"], plan["to_repeat"]["job"]
    code, data = (
        (shipped_to or run) / kind / used[kind] if used.get(kind) else None for kind in ("code", "data")
    )
    goes_on = before["id"] in launch.get("continues", [launch["id"]]) or not (
        before["id"] or _has_results(run)
    )
    goes_on &= not (spare and before["id"])  # what was written here was a mere worker's
    for shipped in filter(None, (code, data)):
        if not (shipped.is_dir() and versions.manifest_of(shipped).head):
            raise OSError(f"{shipped} has been changed or removed since it was checked. Deploy again.")
    end = history.ended_at(run)
    aside = Aside(run) if goes_on else _move_history_aside(run, before)
    model, saved = _to_start_with(run, launch, spare)
    if model and model.is_dir():  # in the chief's home
        _copy_model(model, run / "model")
    for folder in ("model", "logs", "work"):
        (run / folder).mkdir(exist_ok=True)
    notes = work.fill(run / "work", code, end)
    if saved and saved.is_dir():
        _copy_into(saved, run / "work")
    shares_data = plan["rules"]["built_in"] or job.get("read_only_data") or job.get("sweep") or shipped_to
    notes += _copy_data(run, None if shares_data else data, goes_on, aside)
    if job.get("writes_to") and not job.get(
        "sweep"
    ):  # while the earlier code's manifest can still tell what was shipped
        notes.append(results.note("own", work_folder.lead_to_model(run, job["writes_to"])))
    in_use = [f"{kind}/{used[kind].partition('/')[0]}" for kind in versions.KINDS if used.get(kind)]
    shipping.drop_unused(run, in_use, aside)
    (run / "collected").unlink(missing_ok=True)
    own_file(run, "keeper.json").unlink(missing_ok=True)
    if launch.get("claim"):
        write_json(own_file(run, "origin.json"), {"format": FORMAT, **launch["claim"]})
    history.note_model(run)
    history.begin(run, launch)
    return [*notes, results.note("moved" if goes_on else "earlier", aside.moved, aside.folder)]


def _to_start_with(run: Path, launch: Launch, spare: str) -> tuple[Path | None, Path | None]:
    """For the model folder, and for the working folder."""
    if spare:
        return run / spare / "model", run / spare / "work"
    if not (version := launch.get("seed")):
        return None, None
    seed, chief = run / "weights" / version, launch.get("spare_of")
    return (seed / "model", seed / "hosts" / chief / "work") if chief else (seed, None)


def _has_results(run: Path) -> bool:
    return any(not name.endswith("/") for name in results.in_folder(run, run, in_versions=False))


def _move_history_aside(run: Path, before: Document) -> Aside:
    run_id = before["id"] or "unknown"
    folder = run / "earlier" / run_id
    while folder.exists():
        folder = folder.with_name(folder.name + "+")
    history.write(folder, {**before, "id": run_id, "tasks": survey.tasks_of(run)})
    with suppress(FileNotFoundError):
        own_file(run, "model.json").rename(own_file(folder, "model.json"))
    aside = Aside(run, folder)
    for path in results.of_one_history(run):
        if path.name != "id":  # which names what is left, if this is cut short
            aside.move(path)
    return aside


def _copy_model(source: Path, model: Path) -> None:
    arriving = model.with_name("model.tempstate")
    shutil.rmtree(arriving, ignore_errors=True)
    _copy_into(source, arriving)
    arriving.replace(model)


def _copy_into(source: Path, target: Path) -> None:
    shutil.copytree(source, target, symlinks=True, copy_function=shutil.copyfile, dirs_exist_ok=True)


def _copy_data(run: Path, data: Path | None, goes_on: bool, aside: Aside) -> list[Document]:
    """What a script added stays while run and data are the same. What it changed is always put back."""
    copy = Copy(run / copies.DATA, own_file(run, copies.DATA_MANIFEST))
    if not (data or os.path.lexists(copy.folder)):
        return []
    keeps_added = bool(goes_on and data and versions.is_alike(data, copy.manifest.head.get("version")))
    changed = []

    def move_aside(name: str) -> None:
        changed.extend([name] * (name in copy.manifest.entries))
        aside.move(copy.folder / name)

    lost = copy.refresh(
        data,
        lambda: versions.manifest_of(data).listed() if data else {},
        lambda name, stamp, is_shipped: keeps_added and not is_shipped,
        move_aside,
    )
    if not data:
        copy.folder.rmdir()
        copy.manifest.path.unlink()
        return []
    return [results.note("repaired", (f"{copies.DATA}/{name}" for name in [*lost, *changed]))]
