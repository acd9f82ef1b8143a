"""Nets, one a file. Each has `logits(images, classes, training, dropout)`."""

from __future__ import annotations

import importlib
import pkgutil
from typing import Any

from trainer._base import own_code
from trainer._base.errors import CannotTrain


def find(name: str) -> Any:
    """One of ours by name, or the user's own as module:function."""
    if ":" in name:
        return own_code.function(name, "net")
    known = [each.name for each in pkgutil.iter_modules(__path__) if not each.name.startswith("_")]
    if name not in known:
        raise CannotTrain(
            f"There is no net {name!r}. Choose from: {', '.join(known)}; or write module:function."
        )
    return importlib.import_module(f"{__name__}.{name}").logits
