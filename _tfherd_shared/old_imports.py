"""Make the old names in moved.py work. Nothing happens until a program imports one of them."""

from __future__ import annotations

import functools
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from types import ModuleType
from typing import Any


def enable(package: str) -> None:
    """For one package at a time: beside tfherd, a module named trainer may be the user's own."""
    sys.meta_path.append(_Finder(package))


def resolve(name: str) -> Any:
    """A module, or with a colon something in it, as in `tfherd.plan:Plan.chief`."""
    module, _, attributes = name.partition(":")
    return functools.reduce(getattr, attributes.split(".") if attributes else [], import_module(module))


def of_program(name: str) -> tuple[str, dict[str, str]]:
    """Of a file that is sent as text, or a step or play: its present name, and those of its variables."""
    variables = {old[len(name) + 1 : -1]: new for old, new in _moved().items() if old.startswith(f"{name}(")}
    return _moved().get(name, name), variables


class _Finder:
    def __init__(self, package: str) -> None:
        self._prefix = f"{package}."

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        if not name.startswith(self._prefix):
            return None
        is_package = name not in _moved() and any(old.startswith(f"{name}.") for old in _moved())
        loader: Any = self
        return ModuleSpec(name, loader, is_package=is_package) if is_package or name in _moved() else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        """Both paths give the very same module, so that patching one patches the other."""
        name = module.__name__
        if name in _moved():
            sys.modules[name] = import_module(_moved()[name])
            for old, new in _moved().items():
                if old.startswith(f"{name}:"):
                    _restore(sys.modules[name], old.partition(":")[2], new)

    def get_code(self, name: str) -> Any:
        """For `python -m`."""
        spec: Any = find_spec(_moved()[name])
        return spec.loader.get_code(spec.name)


def _moved() -> dict[str, str]:
    from _tfherd_shared.moved import MOVED

    return MOVED


def _restore(module: ModuleType, old: str, new: str) -> None:
    path, _, parameter = old.rstrip(")").partition("(")
    *owners, name = path.split(".")
    owner = functools.reduce(getattr, owners, module)
    if parameter:
        setattr(owner, name, _taking(getattr(owner, name), parameter, new))
    else:
        setattr(owner, name, resolve(new) if ":" in new else getattr(owner, new))


def _taking(function: Any, old: str, new: str) -> Any:
    @functools.wraps(function)
    def call(*arguments: object, **named: object) -> Any:
        return function(*arguments, **{new if key == old else key: value for key, value in named.items()})

    vars(call)["renamed_parameters"] = {**getattr(function, "renamed_parameters", {}), old: new}
    return call
