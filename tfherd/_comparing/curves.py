"""The scalars in a fetched model folder's event files and metrics.jsonl, named as the keeper names them."""

import math
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from _tfherd_shared import metrics_file

_VALIDATION = re.compile(r"(^|[/_-])(eval|val|test)", re.IGNORECASE)
_HEADER, _FOOTER = struct.Struct("<Q4x"), 4  # of a record: its length, and two checksums
_LARGEST_EVENT = 16 << 20
_FORMATS = {1: "<f", 2: "<d", 3: "<i", 9: "<q", 19: "<e"}  # by DataType


class Point(NamedTuple):
    step: int
    value: float
    time: float


@dataclass
class Curve:
    source: Path  # the folder of its event files, or metrics.jsonl
    points: list[Point] = field(default_factory=list)


def sources(model: Path) -> list[Path]:
    """The files that hold curves. An event file's name begins with its time."""
    found = [
        Path(folder, name) for folder, _, names in os.walk(model) for name in names if "tfevents" in name
    ]
    return [path for path in [*sorted(found), model / metrics_file.NAME] if os.path.isfile(path)]


def read(model: Path) -> dict[str, Curve]:
    """Of several with one name, as from several workers, the longest. None is empty."""
    found: dict[tuple[str, Path], Curve] = {}
    for path in sources(model):
        source = path if path.name == metrics_file.NAME else path.parent
        with suppress(OSError):
            for name, point in _of_lines(path) if source == path else _of_events(path, model):
                if (name, source) not in found:
                    found[name, source] = Curve(source)
                points = found[name, source].points
                while points and points[-1].step >= point.step:  # a restart went back to there
                    points.pop()
                if math.isfinite(point.value):
                    points.append(point)
    by_length = sorted(found.items(), key=lambda item: len(item[1].points))
    return {name: curve for (name, _), curve in by_length if curve.points}


def _of_lines(path: Path) -> Iterator[tuple[str, Point]]:
    written = path.stat().st_mtime
    for step, numbers in metrics_file.Reader(path).read():
        yield from ((name, Point(step, number, written)) for name, number in numbers.items())


def _of_events(path: Path, model: Path) -> Iterator[tuple[str, Point]]:
    from google.protobuf.message import DecodeError
    from tensorboard.compat.proto.event_pb2 import Event

    prefix = "val_" if _VALIDATION.search(str(path.parent.relative_to(model))) else ""
    for record in _records(path):
        with suppress(DecodeError, struct.error):  # it is damaged
            event = Event.FromString(record)
            for value in event.summary.value:
                if (number := _scalar(value)) is not None:
                    yield prefix + value.tag, Point(event.step, number, event.wall_time)


def _scalar(value: Any) -> float | None:
    """TensorFlow 2 writes it as a tensor of no dimensions, as other plugins do their own things."""
    if value.HasField("simple_value"):
        return float(value.simple_value)
    tensor, plugin = value.tensor, value.metadata.plugin_data.plugin_name
    if plugin not in ("", "scalars") or tensor.dtype not in _FORMATS or tensor.tensor_shape.dim:
        return None
    if tensor.tensor_content:
        return float(struct.unpack(_FORMATS[tensor.dtype], tensor.tensor_content)[0])
    return next(iter([*tensor.float_val, *tensor.double_val]), None)


def _records(path: Path) -> Iterator[bytes]:
    """Those that are whole. TensorBoard's own reader takes a hundred times as long, for the checksums."""
    with path.open("rb") as file:
        left = os.fstat(file.fileno()).st_size
        while left >= _HEADER.size:
            (length,) = _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\xff"))
            left -= _HEADER.size + length + _FOOTER
            if left >= 0 and length <= _LARGEST_EVENT:
                yield file.read(length + _FOOTER)[:length]
            elif left >= 0:
                file.seek(length + _FOOTER, os.SEEK_CUR)
