"""Which files of a code or data folder go to the hosts."""

import itertools
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfherd._base.errors import UserError

_MOST_FILES = 500_000
_NEVER_CODE = (".git", "__pycache__")
_SECRET_BEGINNINGS = (b"$ANSIBLE_VAULT;", b"-----BEGIN OPENSSH PRIVATE KEY")


@dataclass(frozen=True)
class _Rule:
    """One line of a .gitignore.

    git holds each path against a line by itself, where pathspec lets a line that matches a folder
    speak for all that is in it. Ending both line and path with a mark that no name can hold stops that.
    """

    folder: str
    pattern: Any

    @classmethod
    def parse(cls, folder: Path, line: str) -> "_Rule":
        # Here, so that status starts sooner.
        from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

        negation, glob = ("!", line[1:]) if line.startswith("!") else ("", line)
        mark = "\0d" if glob.endswith("/") else "\0?"
        glob = glob.removesuffix("/")
        glob = glob if "/" in glob else f"**/{glob}"
        glob = f"{glob}/*" if glob.endswith("/**") else glob
        return cls(os.path.join(folder, ""), GitIgnoreSpecPattern(f"{negation}{glob}/{mark}"))

    def matches(self, path: Path, is_folder: bool) -> bool:
        relative = str(path).removeprefix(self.folder)
        return self.pattern.match_file(relative + ("/\0d" if is_folder else "/\0f")) is not None


_Ignores = list[_Rule]  # the last that matches decides


def data(root: Path) -> list[str]:
    """Everything, as paths relative to `root`. A folder's ends in a slash."""
    return _limited(
        root, _walk(root, "", (), None, set()), "Pack them with `tfherd prepare`, or into archives"
    )


def code(root: Path, leave_out: Collection[Path]) -> list[str]:
    """As `data`, without what git would ignore, `leave_out`, vault files and SSH keys."""
    left_out = {path.resolve() for path in [*leave_out, root / "runs"]}
    left_out -= {root.resolve(), *root.resolve().parents}  # these would take all of the code with them
    names = _walk(root, "", (), _ignores_above(root), left_out)
    return _limited(root, names, "Name data in .gitignore, and pack it with `tfherd prepare`")


def inventory_files(sources: Collection[Path]) -> list[Path]:
    """The sources, and the folders beside them from which Ansible reads variables."""
    folders = [source if source.is_dir() else source.parent for source in sources]
    return [*sources, *(folder / name for folder in folders for name in ("group_vars", "host_vars"))]


def _limited(root: Path, names: Iterator[str], cure: str) -> list[str]:
    found = list(itertools.islice(names, _MOST_FILES + 1))
    if len(found) > _MOST_FILES:
        raise UserError(
            f"{root} has over {_MOST_FILES:,} files and folders, which is the most that tfherd ships. "
            f"{cure}; or copy them yourself, and use data_on_hosts."
        )
    return found


def _walk(
    folder: Path, prefix: str, ancestors: tuple[Path, ...], ignores: _Ignores | None, left_out: set[Path]
) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:
        raise UserError(f"{folder} links to a folder that holds it. Remove the link.")
    if ignores is not None:
        ignores = [*ignores, *_ignores_in(folder)]
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if ignores is None and entry.is_file(
            follow_symlinks=False
        ):  # as nearly all of a large data folder is
            yield prefix + entry.name
            continue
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
    rules = []
    text = file.read_text(encoding="utf-8-sig", errors="surrogateescape")
    for number, line in enumerate(text.split("\n"), 1):
        line = re.sub(r"(?<!\\) +$", "", line)
        if line.removeprefix("!").strip("/") and not line.startswith("#"):
            try:
                rules.append(_Rule.parse(folder, line))
            except (ValueError, re.error):
                raise UserError(f"{file}, line {number}: {line} is no valid pattern. Correct it.") from None
    return rules


def _ignores_above(root: Path) -> _Ignores:
    """Those of the repository that holds `root`, but none that ignores all of it: the job named it."""
    folders = [root, *root.parents]
    top = next((depth for depth, folder in enumerate(folders) if (folder / ".git").exists()), 0)
    ignores: _Ignores = []
    hidden = False
    for depth in range(top, 0, -1):
        ignores += _ignores_in(folders[depth])
        hidden = hidden or _ignored(folders[depth - 1], True, ignores)
    if hidden or all(_ignored(path, path.is_dir(), ignores) for path in root.iterdir()):
        return [rule for rule in ignores if not rule.matches(root / "any name at all", True)]
    return ignores


def _ignored(path: Path, is_folder: bool, ignores: _Ignores) -> bool:
    return next(
        (bool(rule.pattern.include) for rule in reversed(ignores) if rule.matches(path, is_folder)), False
    )
