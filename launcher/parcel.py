"""The host's half of tfherd/transport/parcels.py. It is sent as text, so it imports nothing of ours."""

import hashlib
import json
import os
import sys
import tarfile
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


def pack(
    source: Path, names: list[str], unfinished: list[str], have: dict[str, list[int]], parcel: Path
) -> None:
    """Put into `parcel` the files under `names` whose size or time is not what the laptop has."""
    with tarfile.open(parcel, "w", dereference=True) as tar:
        for path in (path for name in names for path in _files(source / name)):
            relative = path.relative_to(source)
            rooted = Path("/", relative)
            if any(part.match(pattern) for part in [rooted, *rooted.parents] for pattern in unfinished):
                continue
            try:
                found = path.lstat()
                stale = have.get(str(relative)) != [found.st_size, int(found.st_mtime)]
                if stale and path.is_file() and not path.is_symlink():
                    tar.add(path, str(relative))
            except FileNotFoundError:
                continue  # an old checkpoint that the trainer has just deleted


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
    if sys.argv[1] == "adopt":
        earlier = [Path(folder) for folder in asked["earlier"]]
        print(json.dumps(adopt(Path(asked["target"]), asked["folders"], asked["files"], earlier)))
    else:
        pack(Path(asked["source"]), asked["names"], asked["unfinished"], asked["have"], Path(asked["parcel"]))
