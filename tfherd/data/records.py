"""Write labelled pictures as TFRecords. The two formats are small enough to need no TensorFlow."""

import struct
from collections.abc import Iterable
from pathlib import Path

import google_crc32c


def write_images(path: Path, examples: Iterable[tuple[int, bytes]]) -> None:
    """Write (label, raw pixels) pairs as tf.train.Example records with `label` and `img_raw`."""
    with path.open("wb") as file:
        for label, pixels in examples:
            record = _example(label, pixels)
            length = struct.pack("<Q", len(record))
            file.write(length + _checksum(length) + record + _checksum(record))


def masked(crc: int) -> int:
    """A CRC-32C as TensorFlow stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _checksum(data: bytes) -> bytes:
    return struct.pack("<I", masked(google_crc32c.value(data)))


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _field(number: int, payload: bytes) -> bytes:
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def _example(label: int, pixels: bytes) -> bytes:
    bytes_list, int64_list = 1, 3
    features = {
        b"img_raw": _field(bytes_list, _field(1, pixels)),
        b"label": _field(int64_list, _field(1, _varint(label))),
    }
    return _field(
        1, b"".join(_field(1, _field(1, key) + _field(2, value)) for key, value in features.items())
    )
