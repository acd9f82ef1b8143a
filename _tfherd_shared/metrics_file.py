"""metrics.jsonl, to which any script may append lines such as {"step": 3, "score": 0.9}."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Iterator

NAME = "metrics.jsonl"

_STEP_KEYS = ("step", "global_step", "epoch")  # the first that a line has
_LARGEST_STEP = 2**63
_LONGEST_LINE = 1 << 20


class Reader:
    """Follows one file, which its script may begin anew after a restart."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._offset = 0
        self._last_line = b""
        self._counts: dict[str, int] = {}

    def read(self) -> Iterator[tuple[int, dict[str, float]]]:
        """The step and the numbers of each new line. They may be NaN or infinite. Raises OSError."""
        with self._path.open("rb") as file:
            file.seek(self._offset - len(self._last_line))
            if file.read(len(self._last_line)) != self._last_line:
                self._counts.clear()
                file.seek(0)
            for line in iter(lambda: file.readline(_LONGEST_LINE), b""):
                numbers = _numbers(line)
                if numbers is None and not line.endswith(b"\n") and len(line) < _LONGEST_LINE:
                    return  # half written
                self._offset, self._last_line = file.tell(), line
                if numbers:
                    yield self._take_step(numbers), numbers

    def _take_step(self, numbers: dict[str, float]) -> int:
        """A line with no step is counted among the lines that have the same names."""
        key = next((key for key in _STEP_KEYS if 0 <= numbers.get(key, -1) < _LARGEST_STEP), None)
        if key:
            return int(numbers.pop(key))
        step = 1 + max(self._counts.get(name, 0) for name in numbers)
        self._counts.update(dict.fromkeys(numbers, step))
        return step


def _numbers(line: bytes) -> dict[str, float] | None:
    """None if the line is no JSON object."""
    try:
        document = json.loads(line.decode("utf-8-sig", "replace"), parse_int=float)
    except (ValueError, RecursionError):
        return None
    if not isinstance(document, dict):
        return None
    found = {name: _number(value) for name, value in document.items() if name.isprintable()}
    return {name: number for name, number in found.items() if number is not None}


def _number(value: Any) -> float | None:
    """json.dumps(..., default=str) puts a NumPy number in quotes."""
    try:
        return None if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        return None
