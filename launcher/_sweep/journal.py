"""Optuna's file journal, for one writer that may be killed at any moment."""

import os
from pathlib import Path
from typing import Any

from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend
from optuna.storages.journal._file import BaseJournalFileLock


class _NoLock(BaseJournalFileLock):
    """A sweep has one keeper. Optuna's lock file would outlast a killed one, and hold up the next."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class _File(JournalFileBackend):
    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        size = os.path.getsize(self._file_path)
        try:
            super().append_logs(logs)
        except OSError:  # a full disk: Optuna passes over half a line only if it is the last
            os.truncate(self._file_path, size)
            raise


def opened(path: Path) -> JournalStorage:
    return JournalStorage(_File(str(path), _NoLock()))
