"""Nets, one a file. Each has `logits(images, classes, training, dropout)`."""

from __future__ import annotations

import importlib
import pkgutil
from typing import Any

from trainer.errors import CannotTrain, users_code


def find(name: str) -> Any:
    """One of ours by name, or the user's own as module:function."""
    module, colon, function = name.partition(":")
    if colon:
        return _users_own(module, function)
    known = [each.name for each in pkgutil.iter_modules(__path__) if not each.name.startswith("_")]
    if name not in known:
        raise CannotTrain(
            f"There is no net {name!r}. Choose from: {', '.join(known)}; or write module:function."
        )
    return importlib.import_module(f"{__name__}.{name}").logits


def _users_own(module: str, function: str) -> Any:
    with users_code(f"The net's module {module} cannot be imported"):
        found = getattr(importlib.import_module(module), function, None)
    if not callable(found):
        raise CannotTrain(f"The module {module} has no function {function}. Check the flag net.")
    return found
