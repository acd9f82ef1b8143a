"""The one table of released names that have moved. Each still imports by its old path."""

import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "tfherd.lineage": "tfherd.legacy.lineage",
    "tfherd.transport.folders:push": "tfherd.legacy.pushing:push_folder",
    "tfherd.transport.parcels:push": "tfherd.legacy.pushing:push_parcels",
}


def names_of(module: str) -> Callable[[str], object]:
    """For the `__getattr__` of a module that has lost some."""

    def find(name: str) -> object:
        if not (new := MOVED.get(f"{module}:{name}")):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        new_module, _, new_name = new.partition(":")
        return getattr(import_module(new_module), new_name)

    return find


class Modules:
    """For `sys.meta_path`."""

    def find_spec(self, name: str, *_: object, **__: object) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])
