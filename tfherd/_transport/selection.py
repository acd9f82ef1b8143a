"""Which files of a code or data folder go to the hosts."""

import itertools
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from _tfherd_shared.content import is_litter
from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._transport import private_keys

_MOST_FILES = 500_000
_NEVER_CODE = (".git", "__pycache__")
_VAULT_BEGINS = b"$ANSIBLE_VAULT;"
_MOST_KEYS_NAMED = 10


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


def data(root: Path, with_litter: bool = False) -> list[str]:
    """As paths relative to `root`. A folder's ends in a slash."""
    names = _walk(root, "", (), None, set(), with_litter)
    return _limited(root, names, "Pack them with `tfherd prepare`, or into archives")


def code(root: Path, leave_out: Collection[Path], anyway: Collection[str] = ()) -> list[str]:
    """As `data`, without what git would ignore, `leave_out`, vault files and private keys.

    The files named in `anyway` go whatever they are.
    """
    left_out = {path.resolve() for path in [*leave_out, root / "runs"]}
    left_out -= {root.resolve(), *root.resolve().parents}  # these would take all of the code with them
    walked = _walk(root, "", (), _ignores_above(root), left_out, False)
    names = _limited(root, walked, "List data folders in .gitignore, and pack them with `tfherd prepare`")
    wanted = {name for given in anyway for name in _with_its_folders(root, given)}
    files = [name for name in names if not name.endswith("/") and name not in wanted]
    secrets = {name: why for name in files if (why := _secret_in(f"{root}/{name}"))}
    if keys := [name for name, why in secrets.items() if why == "key"]:
        more = f" and {len(keys) - _MOST_KEYS_NAMED:,} more" if keys[_MOST_KEYS_NAMED:] else ""
        named = ", ".join(shown(root / name) for name in keys[:_MOST_KEYS_NAMED])
        events.warn(
            f"Not shipped, as it holds a private key: {named}{more}. If the tasks need it, list it under "
            "ship_anyway in the job file. If not, list it in .gitignore."
        )
    return sorted({*names, *wanted} - secrets.keys(), key=lambda name: name.rstrip("/").split("/"))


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
    folder: Path,
    prefix: str,
    ancestors: tuple[Path, ...],
    ignores: _Ignores | None,
    left_out: set[Path],
    with_litter: bool,
) -> Iterator[str]:
    real = folder.resolve()
    if real in ancestors:
        raise UserError(f"{folder} links to a folder that holds it. Remove the link.")
    if ignores is not None:
        ignores = [*ignores, *_ignores_in(folder)]
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if not with_litter and is_litter(entry.name + "/" * _is_folder(entry)):
            continue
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
                yield from _walk(
                    path, f"{prefix}{entry.name}/", (*ancestors, real), ignores, left_out, with_litter
                )
        elif target.is_file():
            yield prefix + entry.name
        elif entry.is_symlink() and not target.exists():
            raise UserError(
                f"{path} is a link to {os.readlink(path)}, which is not there. Correct or remove the link."
            )


def _within(target: Path, left_out: set[Path], entry: os.DirEntry[str]) -> bool:
    return target in left_out or (entry.is_symlink() and not left_out.isdisjoint(target.parents))


def _is_folder(entry: os.DirEntry[str]) -> bool:
    return os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()  # a link may lead to itself


def _secret_in(path: str) -> Literal["vault", "key", ""]:
    with open(path, "rb") as file:
        if file.read(len(_VAULT_BEGINS)) == _VAULT_BEGINS:
            return "vault"
        file.seek(0)
        return "key" if private_keys.are_in(file) else ""


def _with_its_folders(root: Path, given: str) -> list[str]:
    name = Path(os.path.normpath(given))
    if name.is_absolute() or ".." in name.parts or not os.path.isfile(root / name):
        raise UserError(
            f"ship_anyway: there is no file {given} in {shown(root)}. "
            "Name each file, relative to the code folder."
        )
    return [str(name), *(f"{folder}/" for folder in name.parents[:-1])]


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
                raise UserError(
                    f"{file}, line {number}: {line} is not a valid pattern. Correct it."
                ) from None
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
