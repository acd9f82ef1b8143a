"""When a script last finished a save, by the times of the files in its model folder."""

import re
from collections.abc import Mapping
from pathlib import Path

_NO_CHECKPOINT = re.compile(
    r"tfevents|tempstate|\.(log|txt|csv|tsv|jsonl|pbtxt|png|jpe?g)$|^progress\.json$|^\.", re.IGNORECASE
)


class Saves:
    def __init__(self) -> None:
        self._newest: float | None = None

    def last_whole(self, written: Mapping[Path, float]) -> float | None:
        """TensorFlow writes its list last. Any other file is whole once two looks in a row find it alike."""
        if listed := [at for path, at in written.items() if path.name == "checkpoint" and path.is_file()]:
            return max(listed)
        files = (
            at for path, at in written.items() if not _NO_CHECKPOINT.search(path.name) and path.is_file()
        )
        before, self._newest = self._newest, max(files, default=0.0)
        return before if before == self._newest else None
