"""`deploy --resume-from`: the collected results that a new chief starts with."""

import hashlib
import re
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from _tfherd_shared.checkpoints import newest_step
from _tfherd_shared.records import RunRecord
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._results import best_trial, checkpoint_choice, checkpoint_files
from tfherd._results.checkpoint_files import PART
from tfherd._results.folder import Results
from tfherd._transport import selection


@dataclass(frozen=True)
class ResumePoint:
    model: Path
    files: list[str]
    step: int  # 0 if its name has none
    run_id: str
    record: RunRecord = field(default_factory=RunRecord)
    spare_of: str | None = None  # the chief's host, for a spare; `model` is then the run's folder


def step_in(model: Path) -> int:
    """By its list of checkpoints; 0 if it has none."""
    with suppress(OSError), (model / "checkpoint").open("rb") as listing:
        return newest_step(listing.readline()) or 0
    return 0


def find_resume_point(path: Path) -> ResumePoint:
    """All of a run folder's model, but of each series of checkpoints only the newest."""
    path = best_trial.folder_for(path, "--resume-from")
    model = path / "model" if (path / "model").is_dir() else path
    names = (
        [name for name in selection.data(model, with_litter=True) if not name.startswith("debug/")]
        if model.is_dir()
        else []
    )
    lists = [model / name for name in names if Path(name).name == "checkpoint" and name[-1] != "/"]
    newest = {file.parent: checkpoint_choice.find(file, "--resume-from").prefix for file in lists}
    steps = [re.search(r"\d*$", prefix.name) for folder, prefix in newest.items() if folder.name != "best"]
    if not steps:
        cure = best_trial.how_to_fetch(path) or "Name a run folder, as in runs/NAME."
        raise UserError(f"--resume-from: there is no checkpoint in {shown(path)}. {cure}")

    def is_older(name: str) -> bool:
        part = PART.fullmatch(name)
        prefix = model / (part[1] if part else name)
        return newest.get(prefix.parent, prefix) != prefix and bool(part or checkpoint_files.is_v1(prefix))

    step = max(int(found[0] or 0) for found in steps if found)
    results = Results(model.parent.parent, model.parent.name)
    run_id = results.run_id()
    if not run_id:  # a bare model folder. An index holds the checksum of every tensor.
        indexes = b"".join(checkpoint_files.with_checksums(each).read_bytes() for each in newest.values())
        run_id = f"from-{hashlib.sha256(indexes).hexdigest()[:8]}"
    return ResumePoint(model, [name for name in names if not is_older(name)], step, run_id, results.record())
