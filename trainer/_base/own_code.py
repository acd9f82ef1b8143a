"""The user's functions, which flags name as module:function."""

from __future__ import annotations

import importlib
import inspect
from typing import Any, Callable

from trainer._base.errors import CannotTrain, users_code


def function(name: str, flag: str) -> Any:
    module, colon, attribute = name.partition(":")
    if not colon:
        raise CannotTrain(f"{flag} is {name!r}. Name a function of yours, as module:function.")
    with users_code(f"The {flag}'s module {module} cannot be imported"):
        found = getattr(importlib.import_module(module), attribute, None)
    if not callable(found):
        raise CannotTrain(f"The module {module} has no function {attribute}. Check the flag {flag}.")
    return found


def call(called: Callable[..., Any], *always: Any, **offered: Any) -> Any:
    """With those of `offered` that it has a parameter for."""
    wanted = inspect.signature(called).parameters
    return called(*always, **{name: value for name, value in offered.items() if name in wanted})
