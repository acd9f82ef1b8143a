"""Change a TFLite file after it is written, which TensorFlow 1.14 has no library for."""

from __future__ import annotations

import struct
from typing import Any, Mapping

import numpy as np

# Fields, by their place in TFLite's schema.
_VERSION, _OPERATOR_CODES, _SUBGRAPHS, _DESCRIPTION, _BUFFERS = range(5)
_TENSORS, _INPUTS, _OUTPUTS, _OPERATORS = range(4)
_SHAPE, _BUFFER, _NAME, _QUANTIZATION, _QUANTIZED_DIMENSION = 0, 2, 3, 4, 6
_OPCODE_INDEX, _CUSTOM_OPTIONS, _BUILTIN_CODE, _CUSTOM_CODE, _DATA = 0, 5, 0, 1, 0
_CUSTOM = 32
_MOST_FIELDS, _ALIGNMENT = 6, 16


class _Reader:
    """Places in the file."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self.root = self.number("<I", 0)

    def number(self, form: str, at: int) -> int:
        return int(struct.unpack_from(form, self._content, at)[0])

    def field(self, table: int, index: int) -> int:
        """0 if it is left at its default."""
        layout, entry = table - self.number("<i", table), 4 + 2 * index
        offset = self.number("<H", layout + entry) if entry < self.number("<H", layout) else 0
        return offset and table + offset

    def followed(self, at: int) -> int:
        return at and at + self.number("<I", at)

    def elements(self, table: int, index: int) -> range:
        vector = self.followed(self.field(table, index))
        return range(vector + 4, vector + 4 + 4 * self.number("<I", vector), 4) if vector else range(0)

    def tables(self, table: int, index: int) -> list[int]:
        return list(map(self.followed, self.elements(table, index)))


def with_sound_biases(model: bytes) -> bytes:
    """A depthwise convolution's bias is said to be quantised along axis 3, which later runtimes refuse."""
    content, old = bytearray(model), _Reader(model)
    for subgraph in old.tables(old.root, _SUBGRAPHS):
        for tensor in old.tables(subgraph, _TENSORS):
            quantization = old.followed(old.field(tensor, _QUANTIZATION))
            axis = quantization and old.field(quantization, _QUANTIZED_DIMENSION)
            if axis and len(old.elements(tensor, _SHAPE)) == 1:
                struct.pack_into("<i", content, axis, 0)
    return bytes(content)


def _ending_in(
    model: bytes, operation: str, options: Mapping[str, Any], constant: Any, outputs: Mapping[str, list[int]]
) -> bytes:
    """A custom operation takes the model's outputs and `constant`, and gives float `outputs` of these shapes.

    The old file stays whole at the end of the new one, whose tables point into it.
    """
    from flatbuffers import Builder, flexbuffers

    old, new = _Reader(model), Builder(len(model))
    new.Prep(_ALIGNMENT, len(model))
    start = new.CreateByteVector(model) - 4  # a builder counts back from the end
    (graph,) = old.tables(old.root, _SUBGRAPHS)

    def table(offsets: Mapping[int, int], numbers: Mapping[int, int] = {}) -> int:
        new.StartObject(_MOST_FIELDS)
        for index, offset in offsets.items():
            new.PrependUOffsetTRelativeSlot(index, offset, 0)
        for index, number in numbers.items():  # little-endian, so a byte's field reads right too
            new.PrependUint32Slot(index, number, 0)
        return int(new.EndObject())

    def longer(owner: int, index: int, more: list[int]) -> int:
        return listed([start - place for place in old.tables(owner, index)] + more)

    def listed(offsets: list[int]) -> int:
        new.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            new.PrependUOffsetTRelative(offset)
        return int(new.EndVector())

    def integers(values: Any) -> int:
        return int(new.CreateNumpyVector(np.array(values, np.int32)))

    def tensor(name: str, shape: Any, buffer: int) -> int:
        return table({_SHAPE: integers(shape), _NAME: new.CreateString(name)}, {_BUFFER: buffer})

    first, buffer = len(old.tables(graph, _TENSORS)), len(old.tables(old.root, _BUFFERS))
    tensors = [tensor(name, shape, 0) for name, shape in outputs.items()]
    tensors.append(tensor(f"{operation}/constant", constant.shape, buffer))
    given = integers(range(first, first + len(outputs)))
    taken = integers([*(old.number("<i", at) for at in old.elements(graph, _OUTPUTS)), first + len(outputs)])
    operator = table(
        {
            _INPUTS: taken,
            _OUTPUTS: given,
            _CUSTOM_OPTIONS: new.CreateByteVector(flexbuffers.Dumps(dict(options))),
        },
        {_OPCODE_INDEX: len(old.tables(old.root, _OPERATOR_CODES))},
    )
    parts = {_TENSORS: longer(graph, _TENSORS, tensors), _OPERATORS: longer(graph, _OPERATORS, [operator])}
    subgraph = table({**parts, _INPUTS: start - old.followed(old.field(graph, _INPUTS)), _OUTPUTS: given})
    code = table({_CUSTOM_CODE: new.CreateString(operation)}, {_BUILTIN_CODE: _CUSTOM})
    new.Prep(_ALIGNMENT, constant.size * 4)
    values = table({_DATA: new.CreateByteVector(np.float32(constant).tobytes())})
    parts = {
        _OPERATOR_CODES: longer(old.root, _OPERATOR_CODES, [code]),
        _SUBGRAPHS: listed([subgraph]),
        _DESCRIPTION: start - old.followed(old.field(old.root, _DESCRIPTION)),
        _BUFFERS: longer(old.root, _BUFFERS, [values]),
    }
    new.Finish(table(parts, {_VERSION: old.number("<I", old.field(old.root, _VERSION))}), model[4:8])
    return bytes(new.Output())
