"""The job that a run was deployed with, from its record, for a command that is given only its name."""

import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from _tfherd_shared.records import Document, RunRecord
from tfherd._base.errors import UserError, explained
from tfherd._job import job_file
from tfherd._job.schema import Job
from tfherd._results.history import origin

_PATHS = ("code", "data", "requirements")


@dataclass(frozen=True)
class Rebuilt:
    job: Job
    file: Path | None  # the job file, if this machine still has it
    unknown_env: list[str]  # of which neither a job file nor a setting tells the value


def of(record: RunRecord, name: str, swept: Document, settings: Iterable[str]) -> Rebuilt:
    """`swept` are a trial's settings, and `settings` those of --set."""
    recorded = record["job"]
    path, in_file = next(_job_files(record), (None, None))
    known = in_file.model_dump(mode="json") if in_file else {}
    env = {key: value for key, value in known.get("env", {}).items() if key in recorded["env"]}
    moved = {
        key: known[key] for key in _PATHS if known.get(key) and recorded.get(key) and _is_gone(recorded[key])
    }
    job = revised(recorded | moved | {"env": env}, path, name, swept, settings)
    return Rebuilt(job, path, [key for key in recorded["env"] if key not in job.env])


def revised(dumped: Document, file: Path | None, name: str, swept: Document, settings: Iterable[str]) -> Job:
    """A dumped job as that of the one run `name`."""
    if swept:
        dumped = job_file._of_trial(_validated(dumped, file, name), name, swept).model_dump(mode="json")
    document = dict(dumped)
    for setting in settings:
        job_file._apply(setting, document)
    return _validated(document | {"sweep": None}, file, name)


def _validated(dumped: Document, file: Path | None, name: str) -> Job:
    """Without the defaults, since the schema refuses some keys that are merely given."""
    defaults = {key: field.default for key, field in Job.model_fields.items()}
    document = {key: value for key, value in dumped.items() if value != defaults.get(key, value)}
    try:
        return Job.model_validate(
            document | {"name": name}, context={"folder": file.parent if file else Path.cwd()}
        )
    except ValidationError as invalid:
        raise UserError(
            "\n".join(f"{name}: {explained(each, defaults)}" for each in invalid.errors())
        ) from None


def _is_gone(path: str) -> bool:
    return Path(path).is_absolute() and not Path(path).exists()


def _job_files(record: RunRecord) -> Iterator[tuple[Path, Job]]:
    """A run may have got its name by --set, and a job file may have become another job's since."""
    recorded, came_from = record["job"], record.get("origin") or {}
    name = record["trial"]["sweep"] if "trial" in record else record["name"]
    for path in _places(came_from):
        try:
            job = job_file.load(path)
        except UserError:
            continue
        dumped = job.model_dump(mode="json")
        is_alike = all(dumped[key] == recorded[key] for key in ("command", "code", "data"))
        if (job.name == name or is_alike) and origin.is_same(origin.of(path), came_from):
            yield path, job


def _places(came_from: Document) -> Iterator[Path]:
    """In this clone of its repository, and where it was."""
    if "path_in_repository" in came_from:
        with suppress(OSError, subprocess.CalledProcessError):
            yield Path(
                origin._git(Path.cwd(), "rev-parse", "--show-toplevel"), came_from["path_in_repository"]
            )
    if "path" in came_from:
        yield Path(came_from["path"])
