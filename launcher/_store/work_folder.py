"""The tasks' working folder: a copy of the code, among which what the script itself wrote stays."""

import os
import shutil
from pathlib import Path

from launcher._store import claims
from launcher._store import work as _work


def fill(work: Path, code: Path | None) -> None:
    """Swap the files of the earlier version for those of `code`."""
    _work.fill(work, code, None)


def lead_to_model(run: Path, writes_to: str) -> list[str]:
    """Make the folder that a script insists on writing to a link to the run's model folder.

    Returns the shipped files of that folder which the run has saved over, and keeps.
    """
    own: list[str] = []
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
        own = _work.merge(link, model)
        shutil.rmtree(link)
    elif os.path.lexists(link):
        raise FileExistsError(
            f"writes_to: {link} holds something already, and tfherd must put a link to model_dir there. "
            "Move it away, and deploy again."
        )
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(model)
    return own
