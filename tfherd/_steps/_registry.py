"""The function that a task's `step:` names."""

from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any

from tfherd._base.errors import UserError


def find(name: str) -> Callable[[Any], Any]:
    """`name` is MODULE.FUNCTION: as it is now, or else as an earlier release had it."""
    module, _, function = name.partition(".")
    for package in ("tfherd._steps", "tfherd.steps"):
        with suppress(ModuleNotFoundError, AttributeError):
            found: Callable[[Any], Any] = getattr(import_module(f"{package}.{module}"), function)
            return found
    raise UserError(
        f"The Python package tfherd has no step {name}. "
        "Install the package and the collection tfherd.cluster from the same release."
    )
