"""`sweep.over` as the schema dumps it: each key has a list of texts, or a range such as {"log": [a, b]}."""

from __future__ import annotations

import json
import math
import re
from typing import Any, Sequence

from _tfherd_shared.records import Document

_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")


def points(axis: Any) -> Sequence[Any] | None:
    """All that one key can be. None for a range of real numbers."""
    if isinstance(axis, list):
        return axis
    return range(axis["int"][0], axis["int"][1] + 1) if "int" in axis else None


def size(over: Document) -> float:
    """How many different trials there are."""
    count = 1.0
    for axis in over.values():
        count *= len(points(axis) or ()) or math.inf
    return count


def setting(axis: Any, text: str) -> Any:
    """As a record shows it: a number is a number, unless that would make 1.1 and 1.10 one choice."""
    if not _NUMBER.fullmatch(text):
        return text
    choices = axis if isinstance(axis, list) else []
    alike = [each for each in choices if _NUMBER.fullmatch(each) and float(each) == float(text)]
    return text if len(alike) > 1 else json.loads(text)


def text_of(axis: Any, value: Any) -> str:
    """The reverse of `setting`."""
    if isinstance(value, str):
        return value
    choices = axis if isinstance(axis, list) else []
    return next((each for each in choices if _NUMBER.fullmatch(each) and float(each) == value), str(value))
