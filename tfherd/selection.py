"""Which files of a code or data folder go to the hosts."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from pathspec import GitIgnoreSpec

from tfherd.errors import UserError

_NEVER_CODE = (".git", "__pycache__")
_SECRET_BEGINNINGS = (b"$ANSIBLE_VAULT;", b"-----BEGIN OPENSSH PRIVATE KEY")

_Ignores = list[tuple[Path, GitIgnoreSpec]]  # outermost first


def data(root: Path) -> list[str]:
    """Everything, as paths relative to `root`. A folder's ends in a slash."""
    return list(_walk(root, "", (), None, set()))


def code(root: Path, leave_out: Collection[Path]) -> list[str]:
    """As `data`, without what git would ignore, `leave_out`, vault files and SSH keys."""
    left_out = {path.resolve() for path in [*leave_out, root / "runs"]} - {root.resolve()}
    return list(_walk(root, "", (), _ignores_above(root), left_out))


def inventory_files(sources: Collection[Path]) -> list[Path]:
    """The sources, and the folders beside them from which Ansible reads variables."""
    folders = [source if source.is_dir() else source.parent for source in sources]
    return [*sources, *(folder / name for folder in folders for name in ("group_vars", "host_vars"))]


def _walk(
    folder: Path, prefix: str, ancestors: tuple[Path, ...], ignores: _Ignores | None, left_out: set[Path]
) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:
        raise UserError(f"{folder} links to a folder that holds it. Remove the link.")
    if ignores is not None:
        ignores = [*ignores, *_ignores_in(folder)]
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        path = Path(entry.path)
        target = Path(os.path.realpath(path)) if entry.is_symlink() else real / entry.name
        is_folder = target.is_dir()
        if ignores is not None and (
            entry.name in _NEVER_CODE
            or _within(target, left_out, entry)
            or _ignored(path, is_folder, ignores)
        ):
            continue
        if is_folder:
            if ignores is None or not (path / "pyvenv.cfg").exists():  # a virtualenv is for this machine
                yield f"{prefix}{entry.name}/"
                yield from _walk(path, f"{prefix}{entry.name}/", (*ancestors, real), ignores, left_out)
        elif target.is_file():
            if ignores is None or not _is_secret(path):
                yield prefix + entry.name
        elif entry.is_symlink() and not target.exists():
            raise UserError(
                f"{path} is a link to {os.readlink(path)}, which is not there. Mend or remove it."
            )


def _within(target: Path, left_out: set[Path], entry: os.DirEntry[str]) -> bool:
    return target in left_out or (entry.is_symlink() and not left_out.isdisjoint(target.parents))


def _is_secret(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(40).startswith(_SECRET_BEGINNINGS)


def _ignores_in(folder: Path) -> _Ignores:
    file = folder / ".gitignore"
    if not file.is_file():
        return []
    lines = file.read_text(encoding="utf-8-sig", errors="surrogateescape").splitlines()
    try:
        return [(folder, GitIgnoreSpec.from_lines(lines))]
    except ValueError as error:
        raise UserError(f"{file}: {error}. Correct that line.") from None


def _ignores_above(root: Path) -> _Ignores:
    """Those of the repository that holds `root`, but none that ignores all of it: the job named it."""
    folders = [root, *root.parents]
    top = next((depth for depth, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    ignores = [ignore for folder in folders[top:0:-1] for ignore in _ignores_in(folder)]
    return [ignore for ignore in ignores if not _ignored(root, True, [ignore])]


def _ignored(path: Path, is_folder: bool, ignores: _Ignores) -> bool:
    for folder, spec in reversed(ignores):
        verdict = spec.check_file(f"{path.relative_to(folder)}{'/' if is_folder else ''}").include
        if verdict is not None:
            return verdict
    return False
