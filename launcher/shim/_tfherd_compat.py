"""On TensorFlow 2, have `import tensorflow` mean compat.v1 for all but TensorFlow's own packages."""

import builtins
from types import ModuleType
from typing import Any, Dict

_WRITTEN_FOR_2 = (
    "tensorflow",
    "tensorflow_estimator",
    "tensorflow_io_gcs_filesystem",
    "tensorboard",
    "keras",
)

_aliases: Dict[int, ModuleType] = {}  # by the id of the real module


def _as_version_1(real: Any) -> ModuleType:
    def attribute(name: str) -> Any:
        if name == "contrib":
            raise AttributeError("tf.contrib exists only in TensorFlow 1. Use runtime: tf1.14.")
        return getattr(real.compat.v1 if hasattr(real.compat.v1, name) else real, name)

    alias = ModuleType("tensorflow")
    vars(alias).update(__getattr__=attribute, __dir__=lambda: dir(real.compat.v1), __path__=real.__path__)
    return alias


def _note_tensorflow(real: Any) -> None:
    if not real.__version__.startswith("1."):
        real.compat.v1.disable_v2_behavior()
        _aliases[id(real)] = _as_version_1(real)


def _import(name: str, globals: Any = None, locals: Any = None, fromlist: Any = (), level: int = 0) -> Any:
    found = _plain_import(name, globals, locals, fromlist, level)
    if id(found) in _aliases and (globals or {}).get("__name__", "").partition(".")[0] not in _WRITTEN_FOR_2:
        return _aliases[id(found)]
    return found


# From the start, so that the very statement that loads TensorFlow is answered too.
_plain_import, builtins.__import__ = builtins.__import__, _import

PATCHES = {"tensorflow": _note_tensorflow}
