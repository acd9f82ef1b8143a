"""Read TFRecords with Google's own protobuf library."""

from pathlib import Path

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from trainer._data.records import if_any

_Field = descriptor_pb2.FieldDescriptorProto
_LISTS = {"Bytes": _Field.TYPE_BYTES, "Floats": _Field.TYPE_FLOAT, "Integers": _Field.TYPE_INT64}
_MESSAGES = {
    **{name: [kind] for name, kind in _LISTS.items()},
    "Feature": list(_LISTS),
    "Entry": [_Field.TYPE_STRING, "Feature"],
    "Features": ["Entry"],
    "Example": ["Features"],
}


def _example_class():
    """tf.train.Example, with every field repeated and named after its number."""
    file = descriptor_pb2.FileDescriptorProto(name="example", syntax="proto3")
    for name, kinds in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, kind in enumerate(kinds, 1):
            typed = {"type_name": kind} if isinstance(kind, str) else {"type": kind}
            message.field.add(name=f"f{number}", number=number, label=_Field.LABEL_REPEATED, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Example"))


def examples(path: Path) -> list[dict[str, list]]:
    file, parse = if_any(path) or [], _example_class().FromString
    return [
        {entry.f1[0]: list(entry.f2[0].ListFields()[0][1][0].f1) for entry in parse(file[index]).f1[0].f1}
        for index in range(len(file))
    ]
