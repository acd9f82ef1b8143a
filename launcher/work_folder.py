"""The tasks' working folder: a copy of the code, among which what the script itself wrote stays."""

import itertools
import os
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
            path = work / name
            if path.parent.resolve() == (work.resolve() / name).parent:  # not behind a link of the script's
                path.rmdir() if path.is_dir() else path.unlink()
    names = sorted(str(path.relative_to(code)) for path in code.rglob("*")) if code else []
    names = [name for name in names if name != _CONTENTS]  # the code may be a copy of a working folder
    write_json(work / _CONTENTS, {"format": 1, "version": "half copied", "names": names})
    if code:
        for name in names:
            _copy(code / name, work / name)
    write_json(work / _CONTENTS, {"format": 1, "version": version, "names": names})


def _copy(source: Path, target: Path) -> None:
    if source.is_dir() and target.is_dir() and not target.is_symlink():
        return
    if os.path.lexists(target):  # the script's own, under a name that the code now has
        names = (f"{target}.earlier{'+' * count}" for count in itertools.count())
        target.rename(next(name for name in names if not os.path.lexists(name)))
    if source.is_dir():
        target.mkdir()
    else:
        shutil.copy(source, target)
