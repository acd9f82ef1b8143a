"""Tell whether a TensorFlow checkpoint is whole, without TensorFlow.

PREFIX.index is an uncompressed LevelDB table. Its first row counts the shards, and each other row gives
a tensor's shard, offset, size and checksum in PREFIX.data-SHARD-of-SHARDS.
"""

import codecs
import os
import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

import google_crc32c
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from tfherd.data.records import masked

LIST_BEGINS = b"model_checkpoint_path:"
_FOOTER_BYTES = 48
_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
_NUM_SHARDS = 1  # of BundleHeaderProto
_DTYPE, _SHARD, _OFFSET, _SIZE, _CRC32C = 1, 3, 4, 5, 6  # of BundleEntryProto
_SUMMED_OTHERWISE = (7, 21)  # strings and variants: the checksum is not of the bytes as stored
_CHUNK = 1 << 22


def is_index(path: Path) -> bool:
    """Other programs write files named .index too."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - len(_MAGIC)))
        return file.read() == _MAGIC


def is_whole(part: Callable[[str], Path]) -> bool:
    """`part` gives the file for an ending such as `.index`."""
    try:
        header, *tensors = map(_fields, _rows(part(".index").read_bytes()))
        count = header[_NUM_SHARDS]
        with ExitStack() as stack:
            endings = (f".data-{shard:05}-of-{count:05}" for shard in range(count))
            shards = [stack.enter_context(part(ending).open("rb")) for ending in endings]
            return all(_holds(shards[tensor.get(_SHARD, 0)], tensor) for tensor in tensors)
    except (FileNotFoundError, ValueError, LookupError, DecodeError):
        return False


def usable_list(text: bytes, is_here: Callable[[str], bool]) -> bytes | None:
    """A `checkpoint` file that opens from any folder and names only what `is_here`. None if nothing is."""
    written = re.findall(rb'^(?:all_)?model_checkpoint_paths?: *"(.*)"\s*$', text, flags=re.MULTILINE)
    newest_last = [*(path for path in written[1:] if path != written[0]), *written[:1]]
    names = [posixpath.basename(path) if path.startswith((b"/", b"..")) else path for path in newest_last]
    kept = [name for name in names if is_here(os.fsdecode(codecs.escape_decode(name)[0]))]
    if not kept:
        return None
    lines = [
        b'model_checkpoint_path: "%s"' % kept[-1],
        *(b'all_model_checkpoint_paths: "%s"' % n for n in kept),
    ]
    return b"\n".join(lines) + b"\n"


def _holds(shard: BinaryIO, tensor: dict[int, int]) -> bool:
    left, checksum = tensor.get(_SIZE, 0), 0
    shard.seek(tensor.get(_OFFSET, 0))
    while left and (chunk := shard.read(min(left, _CHUNK))):
        left, checksum = left - len(chunk), google_crc32c.extend(checksum, chunk)
    unsummed = _CRC32C not in tensor or tensor[_DTYPE] in _SUMMED_OTHERWISE
    return not left and (unsummed or masked(checksum) == tensor[_CRC32C])


def _fields(message: bytes) -> dict[int, int]:
    return {field.field_number: field.data for field in UnknownFieldSet(Empty.FromString(message))}


def _rows(table: bytes) -> Iterator[bytes]:
    if not table.endswith(_MAGIC):
        raise ValueError("the table has no end")
    footer = BytesIO(table[-_FOOTER_BYTES:])
    _block(table, footer)  # of filters, which a checkpoint does not use
    for place in _values(_block(table, footer)):
        yield from _values(_block(table, BytesIO(place)))


def _block(table: bytes, place: BinaryIO) -> bytes:
    start = _varint(place)
    end = start + _varint(place)
    checksum = int.from_bytes(table[end + 1 : end + 5], "little")
    if masked(google_crc32c.value(table[start : end + 1])) != checksum:
        raise ValueError("a block is damaged")
    return table[start:end]


def _values(block: bytes) -> Iterator[bytes]:
    end = len(block) - 4 * (1 + int.from_bytes(block[-4:], "little"))  # a list of restart points follows
    rows = BytesIO(block)
    while rows.tell() < end:
        _, key_size, value_size = _varint(rows), _varint(rows), _varint(rows)
        rows.read(key_size)
        yield rows.read(value_size)


def _varint(stream: BinaryIO) -> int:
    byte = stream.read(1)[0]
    return byte if byte < 0x80 else byte - 0x80 + (_varint(stream) << 7)
