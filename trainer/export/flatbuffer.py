"""Mend the one field that 1.14 writes wrongly into an int8 TFLite file. The runtime has no library for it."""

from __future__ import annotations

import struct

# Fields, by their place in TFLite's schema.
_SUBGRAPHS, _TENSORS, _SHAPE, _QUANTIZATION, _QUANTIZED_DIMENSION = 2, 0, 0, 4, 6


def with_sound_biases(model: bytes) -> bytes:
    """A depthwise convolution's bias is said to be quantised along axis 3, which later runtimes refuse."""
    content = bytearray(model)

    def number(form: str, at: int) -> int:
        return int(struct.unpack_from(form, content, at)[0])

    def followed(at: int) -> int:
        return at and at + number("<I", at)

    def field(table: int, index: int) -> int:
        """Where it is, or 0 if it is left at its default."""
        layout, entry = table - number("<i", table), 4 + 2 * index
        offset = number("<H", layout + entry) if entry < number("<H", layout) else 0
        return offset and table + offset

    def elements(table: int, index: int) -> range:
        vector = followed(field(table, index))
        return range(vector + 4, vector + 4 + 4 * number("<I", vector), 4) if vector else range(0)

    for subgraph in map(followed, elements(number("<I", 0), _SUBGRAPHS)):
        for tensor in map(followed, elements(subgraph, _TENSORS)):
            quantization = followed(field(tensor, _QUANTIZATION))
            axis = quantization and field(quantization, _QUANTIZED_DIMENSION)
            if axis and len(elements(tensor, _SHAPE)) == 1:
                struct.pack_into("<i", content, axis, 0)
    return bytes(content)
