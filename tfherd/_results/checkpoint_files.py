"""Tell whether a TensorFlow checkpoint is whole, without TensorFlow.

PREFIX.index is a LevelDB table. Its first row counts the shards, and each other row gives
a tensor's shard, offset, size and checksum in PREFIX.data-SHARD-of-SHARDS. A V1 checkpoint is one such table,
named PREFIX, that holds the tensors themselves.
"""

import codecs
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO

import google_crc32c
from google.protobuf.message import DecodeError

from _tfherd_shared.spares import PART as PART
from tfherd._data.records import masked
from tfherd._results import _table

_NUM_SHARDS = 1  # of BundleHeaderProto
_DTYPE, _SHARD, _OFFSET, _SIZE, _CRC32C = 1, 3, 4, 5, 6  # of BundleEntryProto
_STRING, _VARIANT = 7, 21  # of DataType
_LIST_LINE = re.compile(rb'(\w+): *(?:"((?:[^"\\]|\\.)*)"|[0-9.e+-]+)')
_CHUNK = 1 << 22


def is_index(path: Path) -> bool:
    """Other programs write files named .index too."""
    return _table.is_one(path)


def is_v1(path: Path) -> bool:
    """By its content, since it may have any name. LevelDB's own tables have these endings."""
    return path.suffix not in (".index", ".ldb", ".sst") and _table.is_one(path)


def with_checksums(prefix: Path) -> Path:
    """The file that changes with every tensor."""
    index = Path(f"{prefix}.index")
    return index if index.is_file() else prefix


def is_whole(part: Callable[[str], Path]) -> bool:
    """`part` gives the file for an ending such as `.index`."""
    try:
        if not part(".index").exists():
            with part("").open("rb") as file:
                _table.check(file)
            return True
        with part(".index").open("rb") as index:
            header, *tensors = map(_fields, _table.values(index))
        count = header[_NUM_SHARDS]
        for number in range(count):
            with part(f".data-{number:05}-of-{count:05}").open("rb") as shard:
                if not all(_holds(shard, tensor) for tensor in tensors if tensor.get(_SHARD, 0) == number):
                    return False
    except (FileNotFoundError, IsADirectoryError, ValueError, LookupError, DecodeError):
        return False
    return True


def usable_list(text: bytes, is_here: Callable[[str], bool]) -> bytes | None:
    """A `checkpoint` file that opens from any folder and names only what `is_here`.

    None if nothing is, or if `text` is half written.
    """
    kept = _listed(text, is_here)
    if not kept:
        return None
    listed = b"".join(b'all_model_checkpoint_paths: "%s"\n' % name for name in reversed(kept))
    return b'model_checkpoint_path: "%s"\n%s' % (kept[0], listed)


def is_in(folder: Path) -> Callable[[str], bool]:
    """As `is_here`. The first savers wrote one file, with no index."""
    return lambda prefix: any(os.path.isfile(folder / f"{prefix}{ending}") for ending in (".index", ""))


def newest(text: bytes, is_here: Callable[[str], bool]) -> str | None:
    return next(map(_unescaped, _listed(text, is_here)), None)


def _listed(text: bytes, is_here: Callable[[str], bool]) -> list[bytes]:
    """Newest first."""
    lines = [line for line in map(bytes.strip, text.splitlines()) if line and not line.startswith(b"#")]
    fields = [field for line in lines if (field := _LIST_LINE.fullmatch(line))]
    if len(fields) < len(lines):
        return []
    written = [field[2] for field in fields if field[2]]
    newest_first = (_found(path, is_here) for path in [*written[:1], *reversed(written)])
    return [name for name in dict.fromkeys(newest_first) if name]


def _unescaped(name: bytes) -> str:
    return os.fsdecode(codecs.escape_decode(name)[0])


def _found(path: bytes, is_here: Callable[[str], bool]) -> bytes | None:
    """Of a path that leads out of the list's folder, the shortest ending that is in it."""
    parts, names = path.split(b"/"), [path]
    if not parts[0] or b".." in parts:
        endings = (parts[-count:] for count in range(1, len(parts)))
        names = [b"/".join(ending) for ending in endings if ending[0] and b".." not in ending]
    try:
        return next((name for name in names if is_here(_unescaped(name))), None)
    except ValueError:  # a bad escape
        return None


def _holds(shard: BinaryIO, tensor: dict[int, int]) -> bool:
    if _CRC32C not in tensor:  # a partitioned variable, whose slices have rows of their own
        return True
    end = shard.seek(tensor.get(_OFFSET, 0)) + tensor.get(_SIZE, 0)
    checksum = 0
    for chunk in _as_summed(shard, end, tensor[_DTYPE]):
        checksum = google_crc32c.extend(checksum, chunk)
    return shard.tell() == end and masked(checksum) == tensor[_CRC32C]


def _as_summed(shard: BinaryIO, end: int, dtype: int) -> Iterator[bytes]:
    """A length is stored as a varint, but summed as an integer of fixed width."""
    if dtype == _STRING:  # all the lengths, 4 bytes of checksum, all the strings
        text_bytes = 0
        while shard.tell() + 4 + text_bytes < end:
            length = _table.varint(shard)
            text_bytes += length
            yield length.to_bytes(4 if length < 1 << 32 else 8, "little")
    while dtype == _VARIANT and shard.tell() < end:  # for each: length, content, 4 bytes of checksum
        length = _table.varint(shard)
        yield length.to_bytes(8, "little")
        yield from _chunks(shard, min(end, shard.tell() + length + 4))
    yield from _chunks(shard, end)


def _chunks(file: BinaryIO, end: int) -> Iterator[bytes]:
    while (left := end - file.tell()) > 0 and (chunk := file.read(min(left, _CHUNK))):
        yield chunk


def _fields(message: bytes) -> dict[int, int]:
    from google.protobuf.empty_pb2 import Empty  # here, so that status starts sooner
    from google.protobuf.unknown_fields import UnknownFieldSet

    return {field.field_number: field.data for field in UnknownFieldSet(Empty.FromString(message))}
