"""The tasks' working folder: a copy of the code, among which what the script itself wrote stays."""

import shutil
from contextlib import suppress
from pathlib import Path

from launcher.run_folder import read_json, write_json

_CONTENTS = ".tfherd-code.json"


def fill(work: Path, code: Path | None) -> None:
    """Swap the files of the earlier version for those of `code`."""
    before = read_json(work / _CONTENTS)
    version = code and code.name
    if before.get("version", "") == version:
        return
    for name in sorted(before.get("names", []), reverse=True):
        with suppress(OSError):  # a folder that holds the script's own files
            (work / name).rmdir() if (work / name).is_dir() else (work / name).unlink()
    names = [str(path.relative_to(code)) for path in code.rglob("*")] if code else []
    write_json(work / _CONTENTS, {"format": 1, "version": "half copied", "names": names})
    if code:
        shutil.copytree(code, work, dirs_exist_ok=True, copy_function=shutil.copy)
    write_json(work / _CONTENTS, {"format": 1, "version": version, "names": names})
