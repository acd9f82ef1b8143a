"""Write examples as TFRecords. The two formats are small enough to need no TensorFlow."""

import struct
from collections.abc import Iterable
from pathlib import Path

import google_crc32c

Features = dict[str, bytes | list[int] | tuple[float, ...]]  # a list is of int64, from 0; a tuple of floats


def write_images(path: Path, examples: Iterable[tuple[int, bytes]]) -> None:
    write(path, (labelled(label, pixels) for label, pixels in examples))


def labelled(label: int, pixels: bytes) -> Features:
    return {"img_raw": pixels, "label": [label]}


def write(path: Path, examples: Iterable[Features]) -> None:
    """As tf.train.Example records."""
    with path.open("wb") as file:
        file.writelines(_framed(_example(features)) for features in examples)


def _framed(record: bytes) -> bytes:
    length = struct.pack("<Q", len(record))
    return length + _checksum(length) + record + _checksum(record)


def masked(crc: int) -> int:
    """A CRC-32C as TensorFlow stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _checksum(data: bytes) -> bytes:
    return struct.pack("<I", masked(google_crc32c.value(data)))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _field(number: int, payload: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _feature(value: bytes | list[int] | tuple[float, ...]) -> bytes:
    bytes_list, float_list, int64_list = 1, 2, 3
    if isinstance(value, bytes):
        return _field(bytes_list, _field(1, value))
    if isinstance(value, tuple):
        return _field(float_list, _field(1, struct.pack(f"<{len(value)}f", *value)))
    return _field(int64_list, _field(1, b"".join(map(_varint, value))))


def _example(features: Features) -> bytes:
    entries = (_field(1, key.encode()) + _field(2, _feature(value)) for key, value in features.items())
    return _field(1, b"".join(_field(1, entry) for entry in entries))
