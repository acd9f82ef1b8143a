"""A file with a run's record, whose last version can be written even on a full disk."""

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
        if not (is_last or self.has_reserve):
            reserve(self._path)
        self.has_reserve = not is_last
