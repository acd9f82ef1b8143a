"""A file with a run's record, whose last version can be written even on a full disk."""

import os
from contextlib import suppress
from pathlib import Path

from _tfherd_shared.files import write_json
from _tfherd_shared.records import RunRecord
from launcher._store.run_folder import reserve, write_into_reserve


class RecordFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self.has_reserve = False

    def write(self, record: RunRecord) -> None:
        is_last = record["phase"] == "ended"
        if is_last and self.has_reserve:
            write_into_reserve(self._path, record)
        else:
            write_json(self._path, record)
        if is_last:
            _flush(self._path)
        elif not self.has_reserve:
            reserve(self._path)
        self.has_reserve = not is_last


def _flush(file: Path) -> None:
    """The crontab line goes next. After a power cut, nothing would then write this record again."""
    for path in (file, file.parent):
        with suppress(OSError):
            handle = os.open(path, os.O_RDONLY)
            try:
                os.fsync(handle)
            finally:
                os.close(handle)
