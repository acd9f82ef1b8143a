"""Compile the port guard for x86-64 Linux, on any laptop, with a compiler that is fetched for the purpose."""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from tfherd._base import events
from tfherd._base.cache import cached
from tfherd._base.errors import UserError, last_lines
from tfherd._base.paths import COLLECTION
from tfherd._runtime import install
from tfherd._runtime.catalog import GUARD_LIBRARY
from tfherd._runtime.lock import Lock

SOURCE = Path("launcher/guard/guard.c")
LIBRARY = Path(GUARD_LIBRARY)

_FLAGS = ("-target", "x86_64-linux-gnu.2.17", "-shared", "-fPIC", "-O2", "-s", "-Wall", "-Werror", "-ldl")


def built() -> Path:
    version = hashlib.sha256(" ".join(_FLAGS).encode() + (COLLECTION / SOURCE).read_bytes()).hexdigest()[:16]
    return cached(f"guard/{version}", _compile) / LIBRARY.name


def _compile(folder: Path) -> None:
    with tempfile.TemporaryDirectory(dir=folder) as scratch, events.bar("Compiling the port guard"):
        install.for_this_machine(Lock.shipped("compiler"), Path(scratch))
        caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), f"{scratch}/cache")
        done = subprocess.run(
            [
                sys.executable,
                "-m",
                "ziglang",
                "cc",
                COLLECTION / SOURCE,
                *_FLAGS,
                "-o",
                folder / LIBRARY.name,
            ],
            cwd=scratch,
            env=os.environ | caches,
            capture_output=True,
            text=True,
            check=False,
        )
    if done.returncode:
        raise UserError(
            f"The port guard did not compile:\n{last_lines(done.stderr, 8)}\n"
            f"Check that programs may run from {folder.parent}, or set TFHERD_CACHE to another folder."
        )
