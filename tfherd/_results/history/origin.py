"""Which project a run came from. Two projects may well give their jobs one name."""

import hashlib
import json
import subprocess
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from _tfherd_shared.records import Document
from tfherd._base.errors import UserError


def of(job_file: Path) -> Document:
    path = job_file.resolve()
    with suppress(OSError, subprocess.CalledProcessError):  # no git, no repository or no commit
        commit = _git(path.parent, "rev-list", "--first-parent", "--max-parents=0", "HEAD")
        in_repository = _git(path.parent, "rev-parse", "--show-prefix") + path.name
        return {"path": str(path), "first_commit": commit, "path_in_repository": in_repository}
    return {"path": str(path)}


def commit_of(job_file: Path, code: Path | None, shipped: Collection[str]) -> Document | None:
    """Of the code's repository, or else the job file's. A new file makes it dirty if it is `shipped`."""
    for folder in filter(None, (code, job_file.resolve().parent)):
        with suppress(OSError, subprocess.CalledProcessError):
            commit = _git(folder, "rev-parse", "HEAD")
            changed = _git(folder, "--no-optional-locks", "status", "--porcelain", "--untracked-files=no")
            new = _git(folder, "ls-files", "-z", "--others", "--exclude-standard") if folder == code else ""
            return {
                "commit": commit,
                "dirty": bool(changed) or any(name in shipped for name in new.split("\0")),
            }
    return None


def is_same(one: Document, other: Document) -> bool:
    """A project keeps its origin when it is first committed."""
    both_in_git = "first_commit" in one and "first_commit" in other
    return all(
        one[key] == other[key]
        for key in (("first_commit", "path_in_repository") if both_in_git else ("path",))
    )


def claim(origin: Document, inputs: Document) -> Document:
    """What a host keeps in origin.json. Another laptop may list other hosts, so those do not count."""
    job = {
        key: value for key, value in inputs.items() if key not in ("format", "code", "data", "tasks", "hosts")
    }
    job["env"] = {key: value for key, value in job["env"].items() if " on " not in key}
    digest = hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()[:16]
    return {"origin": origin, "job": digest, "code": inputs["code"], "data": inputs["data"]}


def refuse_another(name: str, ours: Document, theirs: Mapping[str, Document]) -> None:
    """`ours` is a claim, and `theirs` are those on the hosts."""
    for host, other in theirs.items():
        differing = [key for key in ("job", "code", "data") if other and other[key] != ours[key]]
        if differing and not is_same(other["origin"], ours["origin"]):
            raise UserError(
                f"{host}: the run {name} came from another project, with other {' and '.join(differing)}:\n"
                f"  it came from  {_described(other['origin'])}\n"
                f"  this job is   {_described(ours['origin'])}\n"
                "Give this job another name, or deploy with --fresh to start at step 0 (the other's "
                "results are kept).\nIf it is the same project, moved or with a new git history, "
                "deploy with --adopt."
            )


def _described(origin: Document) -> str:
    if "first_commit" not in origin:
        return str(origin["path"])
    repository = f"the git repository that begins with {origin['first_commit'][:10]}"
    return f"{origin['path']} ({origin['path_in_repository']} in {repository})"


def _git(folder: Path, *arguments: str) -> str:
    done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)
    return done.stdout.decode(errors="surrogateescape").removesuffix("\n")
