"""What the shell offers for a job file or a run's name. It asks no host.

Where nothing is offered, the shell falls back on the names of files.
"""

import os
import re
from pathlib import Path

from tfherd._context import last_seen
from tfherd._job import job_file

_PLAIN = re.compile(r"[\w./+@%,-]*")  # bash would put any other character on the command line unquoted


def job_files(incomplete: str) -> list[str]:
    """A folder stands for the job files in it, since the shell ends a word that it has completed."""
    folder, begun = os.path.split(incomplete)
    near = [path for path in _listed(Path(folder)) if path.name.startswith(begun) and path.name != "runs"]
    found = [
        str(file) for path in near for file in [path, *_listed(path)] if file.suffix in (".yml", ".yaml")
    ]
    prefix = "./" if incomplete.startswith("./") else ""
    return [prefix + file for file in found if _PLAIN.fullmatch(file)]


def names(incomplete: str) -> list[str]:
    """Of the runs that were fetched to this folder, or that `ls` last saw from it."""
    fetched = [path.name for path in _listed(Path("runs")) if os.path.exists(path / ".id")]
    found = (name for name in {*fetched, *last_seen.recall().names} if name.startswith(incomplete))
    return sorted(name for name in found if job_file._is_a_name(Path(name)))


def runs(incomplete: str) -> list[str]:
    return [*names(incomplete), *job_files(incomplete)]


def _listed(folder: Path) -> list[Path]:
    try:
        return sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    except OSError:
        return []
