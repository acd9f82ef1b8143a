"""How far a user's script has come, by the event files, metrics.jsonl and checkpoints in its model folder."""

import math
import os
import re
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from _tfherd_shared import checkpoints, metrics_file
from _tfherd_shared.records import Progress

_SECONDS_BETWEEN_READS = 2.0
_MOST_RECORDS_A_READ = 5000  # so that a long history does not hold up the keeper
_MOST_METRICS = 40
_HEADER, _FOOTER = 12, 4  # of a record: its length and two checksums
_LARGEST_EVENT = 16 << 20
_STEP, _SUMMARY = 2, 5  # of Event
_TAG, _SIMPLE_VALUE, _TENSOR, _METADATA = 1, 2, 8, 9  # of Summary.Value
_PLUGIN = 1  # of SummaryMetadata, and of its PluginData
_DTYPE, _SHAPE, _CONTENT, _FLOATS, _DOUBLES = 1, 2, 4, 5, 6  # of TensorProto
_FORMATS = {1: "<f", 2: "<d", 3: "<i", 9: "<q", 19: "<e"}  # by DataType
_VALIDATION = re.compile(r"(^|[/_-])(eval|val|test)", re.IGNORECASE)


class Traces:
    def __init__(self, folder: Path, watched: str = "") -> None:
        self.curve: list[tuple[int, float]] = []  # of `watched`, as written: with NaN, and steps done twice
        self._folder, self._watched = folder, watched
        self._lines = metrics_file.Reader(folder / metrics_file.NAME)
        self._offsets: dict[Path, int] = {}
        self._read_at = -math.inf
        self._logged_step = self._saved_step = 0
        self._validated_step: int | None = None
        self._metrics: dict[str, float] = {}

    def progress(self, is_last: bool = False) -> Progress:
        if is_last or time.monotonic() - self._read_at > _SECONDS_BETWEEN_READS:
            self._read_at = time.monotonic()
            self._read(None if is_last else _MOST_RECORDS_A_READ)
        found: Progress = {
            "global_step": max(self._logged_step, self._saved_step),
            "metrics": dict(self._metrics),
        }
        return found if self._validated_step is None else {**found, "validated_step": self._validated_step}

    def _read(self, most_records: int | None) -> None:
        saved = [0]
        for folder, _, names in os.walk(self._folder):
            validates = bool(_VALIDATION.search(os.path.relpath(folder, self._folder)))
            is_behind = False
            for name in sorted(names):  # an event file's name begins with its time
                with suppress(OSError):
                    if "tfevents" in name and not is_behind:
                        is_behind = self._read_events(Path(folder, name), validates, most_records)
                    elif name == "checkpoint":
                        saved.append(_step_of_newest(Path(folder, name)))
        self._saved_step = max(saved)
        with suppress(OSError):
            for step, numbers in islice(self._lines.read(), most_records):
                self._logged_step = step
                for name, number in numbers.items():
                    self._score(step, name, number)

    def _read_events(self, path: Path, validates: bool, most_records: int | None) -> bool:
        """Whether it may have left some."""
        with path.open("rb") as file:
            file.seek(self._offsets.get(path, 0))
            for count, event in enumerate(_records(file), 1):
                self._offsets[path] = file.tell()
                with suppress(IndexError, TypeError, struct.error):  # it is damaged
                    self._note(dict(_fields(event)), validates)
                if count == most_records:
                    return True
        return False

    def _note(self, event: dict[int, int | bytes], validates: bool) -> None:
        step, summary = event.get(_STEP, 0), event.get(_SUMMARY)
        if not (isinstance(step, int) and isinstance(summary, bytes)):
            return
        if validates:
            self._validated_step = step
        elif step:
            self._logged_step = step
        for value in (dict(_fields(value)) for _, value in _fields(summary) if isinstance(value, bytes)):
            tag, number = value.get(_TAG), _scalar(value)
            if isinstance(tag, bytes) and number is not None:
                self._score(step, "val_" * validates + tag.decode(errors="replace"), number)

    def _score(self, step: int, name: str, number: float) -> None:
        is_watched = bool(name) and name == self._watched
        if is_watched:
            self.curve.append((step, number))
        if name.startswith("val_"):
            self._validated_step = step
        has_room = is_watched or name in self._metrics or len(self._metrics) < _MOST_METRICS
        if math.isfinite(number) and has_room:
            self._metrics[name] = number


def _scalar(value: dict[int, int | bytes]) -> float | None:
    """TensorFlow 2 writes it as a tensor of no dimensions, as other plugins do their own things."""
    packed, form = value.get(_SIMPLE_VALUE), "<f"
    if packed is None and _inner(_inner(value, _METADATA), _PLUGIN).get(_PLUGIN, b"scalars") == b"scalars":
        tensor = _inner(value, _TENSOR)
        if tensor.get(_DTYPE) in _FORMATS and not tensor.get(_SHAPE):
            packed = tensor.get(_CONTENT) or tensor.get(_FLOATS) or tensor.get(_DOUBLES)
            form = _FORMATS[int(tensor[_DTYPE])]
    return float(struct.unpack(form, packed)[0]) if isinstance(packed, bytes) else None


def _inner(message: dict[int, int | bytes], field: int) -> dict[int, int | bytes]:
    return dict(_fields(inner)) if isinstance(inner := message.get(field), bytes) else {}


def _step_of_newest(listing: Path) -> int:
    with listing.open("rb") as file:
        return checkpoints.newest_step(file.readline(8192)) or 0


def _records(file: BinaryIO) -> Iterator[bytes]:
    """Those that are whole so far. One that is too large, such as a graph, comes empty."""
    size = os.fstat(file.fileno()).st_size
    while len(header := file.read(_HEADER)) == _HEADER:
        length = int.from_bytes(header[:8], "little")
        end = file.tell() + length + _FOOTER
        if end > size:
            return
        record = file.read(length if length <= _LARGEST_EVENT else 0)
        file.seek(end)
        yield record


def _fields(message: bytes) -> Iterator[tuple[int, int | bytes]]:
    """Of a protocol buffer. The hosts' tools have no library for them."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == 0:
            number, at = _varint(message, at)
            yield key >> 3, number
        else:
            length, at = _varint(message, at) if key & 7 == 2 else (8 if key & 7 == 1 else 4, at)
            yield key >> 3, message[at : at + length]
            at += length


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = 0
    for count, byte in enumerate(message[at : at + 10]):
        value |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return value, at + count + 1
    raise IndexError
