"""Install a lock's packages for x86-64 Linux into a folder, on any laptop, running none of them."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from uv import find_uv_bin

from tfherd._base import events
from tfherd._base.cache import cached
from tfherd._base.errors import UserError, last_lines
from tfherd._runtime.lock import CONDA_CHANNEL, CONDA_PLATFORM, PYPI_PLATFORM, Lock, Wants

_CURE = "Check this machine's internet connection and free disk space, then try again."
_CURE_FOR_ANOTHER_HASH = (
    "What was downloaded is not what the lock file names, so it was not installed. "
    "Try again; if it happens again, a mirror or proxy serves another file, so use another mirror or proxy."
)
# With no compiler, a setup.py leaves out its optional C parts, which might not load on the hosts.
_NO_COMPILER = dict.fromkeys(("CC", "CXX", "LDSHARED"), "false")
_APART = "--config-setting=tfherd=no-compiler"  # keeps such wheels apart from others in uv's cache


@dataclass(frozen=True)
class Target:
    """How uv is to get packages for the hosts."""

    platform: str = PYPI_PLATFORM
    builder: Path | None = None  # the Python that builds source packages, if not the laptop's
    build_constraints: Path | None = None


_USUAL = Target()


class PackagesRefused(UserError):
    def __init__(self, said: str) -> None:
        self.said = said
        super().__init__(f"Could not get the Python packages:\n{last_lines(said, 12)}\n{_cure(said)}")


def install(lock: Lock, prefix: Path, label: str) -> None:
    with events.bar(label) as update:
        if lock.conda:
            _install_conda(lock, prefix, _CondaProgress(update))
        if lock.pypi:
            events.emit(events.Event("bar", label, f"downloading {len(lock.pypi)} Python packages"))
            from_text(lock.for_pip(), lock.wants.python, prefix)
    for pattern in lock.wants.leave_out:
        for path in list(prefix.glob(pattern)):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
    for name in lock.wants.first_libm:
        from tfherd._runtime import elf  # here, so that commands that build nothing start sooner

        elf.use_first_libm(prefix / name)


def conda_part(lock: Lock) -> Path:
    """Its folder in the cache."""
    part = Lock(wants=Wants(), conda=lock.conda)
    return cached(
        f"conda/{part.digest()[:16]}", lambda folder: install(part, folder, "Fetching"), lambda _: None
    )


def site_packages(lock: Lock, prefix: Path) -> Path:
    return prefix / f"lib/python{lock.wants.python}/site-packages"


def run_uv(
    arguments: list[str], python: str, requirements: str, folder: Path | None = None, on: Target = _USUAL
) -> str:
    flags = [f"--python={on.builder or sys.executable}", f"--python-version={python}", _APART]
    flags += [f"--python-platform={on.platform}"]
    if on.build_constraints:
        flags += [f"--build-constraints={on.build_constraints.as_uri()}"]
    return _uv([*arguments, *flags], requirements, folder)


def for_this_machine(lock: Lock, target: Path) -> None:
    flags = ["--require-hashes", "--python", sys.executable, "--target", str(target)]
    _uv(["install", "--requirements", "-", *flags], lock.for_pip())


def _uv(arguments: list[str], requirements: str, folder: Path | None = None) -> str:
    done = subprocess.run(
        [find_uv_bin(), "pip", *arguments],
        input=requirements,
        cwd=folder,
        env=os.environ | _NO_COMPILER,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise PackagesRefused(done.stderr)
    return done.stdout


def from_text(
    requirements: str, python: str, prefix: Path, folder: Path | None = None, on: Target = _USUAL
) -> None:
    """Just the packages listed. Each is checked against its hashes, which only a git commit may lack."""
    target = prefix / f"lib/python{python}/site-packages"
    checks = [] if "git+" in requirements else ["--require-hashes"]
    arguments = ["install", "--requirements", "-", *checks, "--no-deps", "--target", str(target)]
    run_uv(arguments, python, requirements, folder, on)
    _move_scripts(target / "bin", prefix / "bin")


def _cure(said: str) -> str:
    if re.search(r"acquire .*lock", said):  # as on NFS or Lustre without flock
        return (
            "That disk has no file locks. Set UV_CACHE_DIR and RATTLER_CACHE_DIR to folders on a local disk."
        )
    return _CURE_FOR_ANOTHER_HASH if re.search("hash mismatch", said, re.IGNORECASE) else _CURE


class _CondaProgress:
    """The part of rattler's InstallerReporter that we show."""

    def __init__(self, update: Callable[[float, float | None, str], None]) -> None:
        self._update = update
        self._done = 0
        self._total = 0

    def on_transaction_start(self, total_operations: int) -> None:
        self._total = total_operations

    def on_download_progress(self, download_idx: int, progress: int, total: int | None) -> None:
        self._update(self._done, self._total, f"downloading packages, {self._done} of {self._total}")

    def on_transaction_operation_complete(self, operation: int) -> None:
        self._done += 1


def _record(file: str, sha256: str) -> Any:
    import rattler

    subdir, file_name = file.split("/")
    name, version, build = re.sub(r"\.(conda|tar\.bz2)$", "", file_name).rsplit("-", 2)
    channel = os.environ.get("TFHERD_CONDA_MIRROR") or rattler.Channel(CONDA_CHANNEL).base_url
    package = rattler.PackageRecord(
        name, version, rattler.BuildString(build), 0, subdir, sha256=bytes.fromhex(sha256)
    )
    return rattler.RepoDataRecord(package, file_name, f"{channel.rstrip('/')}/{file}", channel)


def _install_conda(lock: Lock, prefix: Path, progress: _CondaProgress) -> None:
    import asyncio

    import rattler  # here, so that commands that build nothing start sooner
    from rattler.exceptions import InstallerError

    try:
        asyncio.run(
            rattler.install(
                [_record(file, sha256) for file, sha256 in lock.conda.items()],
                prefix,
                platform=rattler.Subdir(CONDA_PLATFORM),
                execute_link_scripts=False,
                show_progress=False,
                reporter=progress,  # type: ignore[arg-type]
            )
        )
    except InstallerError as error:
        raise UserError(f"Could not get the {CONDA_CHANNEL} packages: {error}\n{_cure(str(error))}") from None


def _move_scripts(source: Path, destination: Path) -> None:
    """uv points console scripts at the laptop's Python; on a host they take the one on PATH."""
    destination.mkdir(parents=True, exist_ok=True)
    for script in source.glob("*"):
        body = re.sub(rb"\A#!.*\n('''exec'.*\n' '''\n)?", b"#!/usr/bin/env python\n", script.read_bytes())
        (destination / script.name).write_bytes(body)
        (destination / script.name).chmod(0o755)
    shutil.rmtree(source, ignore_errors=True)
