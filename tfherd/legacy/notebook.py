"""What the steps of one command have found out.

Ansible runs each in a new process. Its own facts could carry this, but they are printed and cached,
and a job's `env` may hold secrets.
"""

import pickle
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock

from tfherd._base.cache import write_whole

_T = TypeVar("_T")


class Notebook:
    def __init__(self, private_folder: Path) -> None:
        self._folder = private_folder

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(mode=0o700, parents=True)

    def forget(self, *names: str) -> None:
        for name in names:
            (self._folder / name).unlink(missing_ok=True)

    def lock(self, name: str) -> FileLock:
        return FileLock(self._folder / f"{name}.lock")

    def path(self, name: str) -> Path:
        return self._folder / name

    def has(self, name: str) -> bool:
        return (self._folder / name).exists()

    def write(self, name: str, value: object) -> None:
        write_whole(self._folder / name, pickle.dumps(value))

    def read(self, name: str) -> Any:
        return pickle.loads((self._folder / name).read_bytes())

    def once(self, name: str, work_out: Callable[[], _T]) -> _T:
        """The first step that asks works it out; the others wait for that."""
        if not self.has(name):
            with self.lock(name):
                if not self.has(name):
                    self.write(name, worked_out := work_out())
                    return worked_out
        value: _T = self.read(name)
        return value
