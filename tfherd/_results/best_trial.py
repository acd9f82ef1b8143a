"""On the laptop too, a sweep's folder stands for that of its best trial."""

from pathlib import Path

from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._results.folder import Results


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


def _results(folder: Path) -> Results:
    return Results(folder.parent, folder.name)
