"""Nets, one a file. Each has `logits(images, classes, training, dropout)`."""

from __future__ import annotations

import importlib
import pkgutil
from typing import Any

from trainer.errors import CannotTrain


def find(name: str) -> Any:
    known = [module.name for module in pkgutil.iter_modules(__path__)]
    if name not in known:
        raise CannotTrain(f"There is no net {name!r}. Choose from: {', '.join(known)}.")
    return importlib.import_module(f"{__name__}.{name}").logits
