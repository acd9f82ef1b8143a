"""On the laptop too, a sweep's folder stands for that of its best trial."""

import os
import re
from contextlib import suppress
from pathlib import Path

from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._results.folder import Results, move_aside


def folder_for(path: Path, setting: str) -> Path:
    """`path` itself, unless it is a sweep's. `setting` named it."""
    record = _results(path).record()
    if "sweep" not in record:
        return path
    if not (best := record["sweep"]["best"]):
        raise UserError(
            f"{setting}: no trial of {shown(path)} had a score when it was fetched. "
            f"Run `tfherd fetch {record['name']}`, or name a trial's folder."
        )
    # Once a sweep has been cleaned, a new one of that name numbers its trials from the start.
    runs = path.resolve().parent
    folders = [runs / best, *sorted(runs.glob(f"{best}.*"))]
    trials = ((folder, _results(folder).record().get("trial")) for folder in folders)
    return next(
        (folder for folder, trial in trials if trial and trial["sweep_id"] == record["id"]), folders[0]
    )


def how_to_fetch(path: Path) -> str:
    """For a run folder, or its model's, that has no checkpoint. Empty unless it is a trial's."""
    record = _results(path.parent if path.name == "model" else path).record()
    if "trial" not in record:
        return ""
    return f"Only a sweep's best trial comes home with its weights. Run `tfherd fetch {record['name']}`."


def link(sweep: Path, made: Path) -> None:
    """Whoever named a sweep looks in its folder for what was `made` in its best trial's."""
    path = sweep / made.name
    if path.is_symlink():
        path.unlink()
    elif path.exists():
        move_aside(path, "earlier")
    with suppress(OSError):  # a disk may have no links
        path.symlink_to(os.path.relpath(made.parent.resolve() / made.name, sweep.resolve()))


def drop_links_to_others(sweep: Path, best: str) -> None:
    """They would pass off a trial that has been outdone as the best."""
    for path in filter(Path.is_symlink, sweep.iterdir()):
        trial = re.fullmatch(rf"\.\./(.+-trial-[0-9]+)/{re.escape(path.name)}", os.readlink(path))
        if trial and trial[1] != best:
            path.unlink()


def _results(folder: Path) -> Results:
    return Results(folder.parent, folder.name)
