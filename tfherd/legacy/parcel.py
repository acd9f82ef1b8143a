"""The host's half of pushing.py and pulling.py. It is sent as text, so it imports nothing of ours."""

import hashlib
import json
import os
import sys
from contextlib import suppress
from pathlib import Path


def adopt(
    target: Path, folders: list[str], files: dict[str, tuple[str, bool]], earlier: list[Path]
) -> list[str]:
    """Link into `target` the files that an earlier version has, and return the names of the rest."""
    for folder in folders:
        (target / folder).mkdir(parents=True, exist_ok=True)
    missing = []
    for name, (sha256, executable) in files.items():
        twin = next((base / name for base in earlier if _is(base / name, sha256, executable)), None)
        if not (twin and _linked(twin, target / name)):
            missing.append(name)
    return missing


def compare(files: dict[str, tuple[str, bool]], earlier: list[Path]) -> dict[str, str]:
    """How `files` differ from the newest of the `earlier` versions."""
    base = max(earlier, key=lambda folder: folder.stat().st_ctime_ns)
    had = {str(path.relative_to(base)) for path in _files(base) if path.is_file()}
    differing = (
        name for name, (sha256, executable) in files.items() if not _is(base / name, sha256, executable)
    )
    return dict.fromkeys(had - set(files), "removed") | {
        name: "changed" if name in had else "added" for name in differing
    }


def survey(source: Path, names: list[str], unfinished: list[str], only: str) -> dict[str, list[int]]:
    """The size and time of the files under `names` that match `only`."""
    found = {}
    for path in (path for name in names for path in _files(source / name) if path.match(only)):
        rooted = Path("/", path.relative_to(source))
        left_out = any(part.match(pattern) for part in [rooted, *rooted.parents] for pattern in unfinished)
        if not left_out and path.is_file() and not path.is_symlink():
            with suppress(FileNotFoundError):
                found[str(path.relative_to(source))] = [(has := path.stat()).st_size, has.st_mtime_ns]
    return found


def _files(top: Path) -> list[Path]:
    """Unlike rglob, os.walk goes on when a folder vanishes, as the trainer's temporary ones do."""
    return [top, *(Path(folder, name) for folder, _, names in os.walk(top) for name in names)]


def _linked(twin: Path, name: Path) -> bool:
    try:
        os.link(twin, name)
    except OSError:  # not every file system has hard links
        return False
    return True


def _is(path: Path, sha256: str, executable: bool) -> bool:
    if not path.is_file() or bool(path.stat().st_mode & 0o100) != executable:
        return False
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest() == sha256


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    asked |= {key: Path(asked[key]) for key in ("source", "target") if key in asked}
    if "earlier" in asked:
        asked["earlier"] = [Path(folder) for folder in asked["earlier"]]
    print(json.dumps(globals()[sys.argv[1]](**asked)))
