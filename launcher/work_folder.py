"""The tasks' working folder: a copy of the code, among which what the script itself wrote stays."""

import filecmp
import itertools
import os
import shutil
from contextlib import suppress
from pathlib import Path

from launcher import claims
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
                path.rmdir() if path.is_dir() and not path.is_symlink() else path.unlink()
    names = sorted(str(path.relative_to(code)) for path in code.rglob("*")) if code else []
    names = [name for name in names if name != _CONTENTS]  # the code may be a copy of a working folder
    write_json(work / _CONTENTS, {"format": 1, "version": "half copied", "names": names})
    if code:
        for name in names:
            _copy(code / name, work / name)
    write_json(work / _CONTENTS, {"format": 1, "version": version, "names": names})


def lead_to_model(run: Path, writes_to: str) -> None:
    """Make the folder that a script insists on writing to a link to the run's model folder."""
    link, model = run / "work" / os.path.expanduser(writes_to), run / "model"
    in_work = link.is_relative_to(run / "work")
    # One of the same run, or of another in this tfherd_home.
    is_ours = link.is_symlink() and Path(os.readlink(link)).parent.parent == run.parent
    if is_ours and (owner := Path(os.readlink(link)).parent) != run and claims.is_running(owner):
        raise FileExistsError(
            f"writes_to: the run {owner.name} is writing to {link}. Wait until it has ended."
        )
    if is_ours:
        link.unlink()
    elif link.is_dir() and not link.is_symlink() and (in_work or not any(link.iterdir())):
        for shipped in link.iterdir():
            taken = model / shipped.name
            if not (taken.is_file() and shipped.is_file() and filecmp.cmp(taken, shipped, shallow=False)):
                shipped.rename(_free_name(taken) if os.path.lexists(taken) else taken)
        shutil.rmtree(link)
    elif os.path.lexists(link):
        raise FileExistsError(f"writes_to: {link} holds something already. Move it away, and deploy again.")
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(model)


def _free_name(taken: Path) -> str:
    names = (f"{taken}.earlier{'+' * count}" for count in itertools.count())
    return next(name for name in names if not os.path.lexists(name))


def _copy(source: Path, target: Path) -> None:
    if source.is_dir() and target.is_dir() and not target.is_symlink():
        return
    if os.path.lexists(target):  # the script's own, under a name that the code now has
        target.rename(_free_name(target))
    if source.is_dir():
        target.mkdir()
    else:
        shutil.copy(source, target)
