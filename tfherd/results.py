"""runs/NAME/ on the laptop."""

import itertools
import json
import re
from pathlib import Path

from tfherd.cache import write_whole
from tfherd.errors import last_lines
from tfherd.facts import Document
from tfherd.render import START_MARKER

_TAIL_BYTES = 64_000


class Results:
    def __init__(self, runs: Path, name: str) -> None:
        self.folder = runs / name
        self._id_file = self.folder / ".id"

    def claim(self, run_id: str) -> Path | None:
        """Make the folder this run's. Returns where another run's results were moved to."""
        aside = None
        found = self._id()
        if found != run_id and self.folder.is_dir() and any(self.folder.iterdir()):
            stem = f"{self.folder}.{found or 'earlier'}"
            names = (Path(stem if count == 1 else f"{stem}-{count}") for count in itertools.count(1))
            aside = self.folder.rename(next(name for name in names if not name.exists()))
        write_whole(self._id_file, run_id.encode())
        return aside

    def write_record(self, record: Document) -> None:
        self._write("run.json", json.dumps(record, indent=2) + "\n")

    def write_checkpoint_list(self, text: str) -> None:
        self._write("model/checkpoint", text)

    def fingerprint(self, names: list[str]) -> dict[Path, tuple[int, int]]:
        """The size and time of each file that is, or is under, one of `names`."""
        paths = (path for name in names for path in [self.folder / name, *(self.folder / name).rglob("*")])
        stats = {path: path.stat() for path in paths if path.is_file() and path != self._id_file}
        return {path: (found.st_size, found.st_mtime_ns) for path, found in stats.items()}

    def log(self, task: str) -> Path:
        return self.folder / "logs" / f"{task}.log"

    def last_words(self, task: str, lines: int) -> str:
        """The end of what the task printed in its last attempt."""
        log = self.log(task)
        if not log.exists():
            return ""
        with log.open("rb") as file:
            file.seek(max(0, log.stat().st_size - _TAIL_BYTES))
            text = file.read().decode(errors="replace")
        return last_lines(re.split(rf"{START_MARKER} .*\n", text)[-1], lines)

    def _id(self) -> str | None:
        found = self._id_file.read_text() if self._id_file.exists() else ""
        return found if re.fullmatch(r"[\w-]+", found) else None

    def _write(self, name: str, text: str) -> None:
        path = self.folder / name
        if not path.exists() or path.read_bytes() != text.encode():
            write_whole(path, text.encode())
