"""A large kernel is split over the ps. Checkpoints, and all else outside the graph, know only the whole."""

from __future__ import annotations

from typing import Any, Callable, Iterable

import numpy as np

_SMALLEST_SPLIT = 250_000  # numbers


def partitioner(ps_count: int) -> Callable[..., list[int]]:
    """Along the longest axis."""

    def counts(shape: Any, dtype: Any) -> list[int]:
        sizes = shape.as_list()
        return [min(ps_count, size) if axis == np.argmax(sizes) else 1 for axis, size in enumerate(sizes)]

    return counts


def is_worth_splitting(name: str, shape: Any) -> bool:
    return (
        name.endswith("/kernel")
        and shape is not None
        and int(np.prod(list(map(int, shape)))) >= _SMALLEST_SPLIT
    )


def is_part(variable: Any) -> bool:
    return bool(variable._save_slice_info)


def name(variable: Any) -> str:
    return str(variable._save_slice_info.full_name if is_part(variable) else variable.op.name)


def shape(variable: Any) -> list[int]:
    return list(variable._save_slice_info.full_shape if is_part(variable) else variable.shape.as_list())


def place(variable: Any) -> Any:
    """Its index in the whole."""
    if not is_part(variable):
        return ...
    about = variable._save_slice_info
    return tuple(slice(start, start + size) for start, size in zip(about.var_offset, about.var_shape))


def read(session: Any, variables: Iterable[Any], stand_ins: dict[Any, Any] | None = None) -> dict[str, Any]:
    """Whole arrays by name. A variable's stand-in, such as its moving average, is read in its place."""
    variables, wholes = list(variables), {}
    for variable, value in zip(
        variables, session.run([(stand_ins or {}).get(each, each) for each in variables])
    ):
        if name(variable) not in wholes:
            wholes[name(variable)] = np.empty(shape(variable), value.dtype)
        wholes[name(variable)][place(variable)] = value
    return wholes
