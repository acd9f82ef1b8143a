"""Find a custom layer, loss or constant by its name in the job's code, without running its training."""

from __future__ import annotations

import ast
import dis
import sys
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any, Iterator

import numpy as np
import tensorflow as tf

from trainer._base.errors import CannotTrain, users_code

_INTERNAL = "tensorflow.python.keras"
_USUAL = {"tf": tf, "np": np, "K": tf.keras.backend, "keras": tf.keras, "backend": tf.keras.backend}


def let_keras_mean_tf_keras() -> None:
    """Code for Keras 2.2 then gives layers that tf.keras can load."""
    inner = {name[len(_INTERNAL) :]: each for name, each in sys.modules.items() if name.startswith(_INTERNAL)}
    public = {f".{name}": each for name, each in vars(tf.keras).items() if f".{name}" in inner}
    named = {**inner, **public, "": tf.keras, ".engine.topology": inner[".engine.base_layer"]}
    sys.modules.update({f"keras{ending}": module for ending, module in named.items()})


class Definitions:
    """Those of the Python files in a folder."""

    def __init__(self, folder: Path) -> None:
        self._modules: dict[Path, list[ast.stmt]] = {}
        self._made: dict[Path, tuple[dict[str, Any], set[ast.stmt]]] = {}
        for file in sorted(folder.rglob("*.py"), key=lambda path: (len(path.parts), path)):
            with suppress(SyntaxError, ValueError):
                self._modules[file] = ast.parse(file.read_bytes()).body
        self._folder = folder

    def find(self, name: str) -> Any:
        """None if the code has no such name."""
        if name in _USUAL:
            return _USUAL[name]
        binding = [
            (file, each) for file, body in self._modules.items() for each in body if name in _bound(each)
        ]
        own = [(file, each) for file, each in binding if isinstance(each, (ast.ClassDef, ast.FunctionDef))]
        texts = {file: ast.dump(each) for file, each in own or binding[:1]}
        if len(set(texts.values())) > 1:
            files = " and ".join(str(file.relative_to(self._folder)) for file in texts)
            raise CannotTrain(f"{files} each define {name}. Say which is meant, with args.custom_objects_fn.")
        return next((self._value(file, name) for file in texts), None)

    def _value(self, file: Path, name: str) -> Any:
        """Only the statements that it depends on are run, since a script may train as it is imported."""
        body, names = self._modules[file], {name}
        needed: set[ast.stmt] = set()
        while True:
            more = {each for each in body if names & {*_bound(each)}} - needed
            if not more:
                break
            needed |= more
            names |= {used for each in more for used in _used(each)}
        package = ".".join(file.relative_to(self._folder).parent.parts)
        fresh = {"__name__": file.stem, "__package__": package, "__file__": str(file)}
        scope, done = self._made.setdefault(file, (fresh, set()))
        sys.path.append(str(file.parent))  # as when the script is run
        with users_code(f"{name} cannot be taken from {file.relative_to(self._folder)}"):
            for each in (
                each for each in body if (each in needed or _imports_all(each)) and each not in done
            ):
                exec(_compiled(each, str(file)), scope)
                done.add(each)
        return scope.get(name)


def _bound(statement: ast.stmt) -> Iterator[str]:
    if isinstance(statement, (ast.ClassDef, ast.FunctionDef)):
        yield statement.name
    elif isinstance(statement, (ast.Import, ast.ImportFrom)):
        yield from (each.asname or each.name.partition(".")[0] for each in statement.names)
    elif isinstance(statement, (ast.Assign, ast.AnnAssign)):
        names = (each for each in ast.walk(statement) if isinstance(each, ast.Name))
        yield from (each.id for each in names if isinstance(each.ctx, ast.Store))
    elif isinstance(statement, ast.Try) and isinstance(statement.body[0], (ast.Import, ast.ImportFrom)):
        yield from (name for each in statement.body for name in _bound(each))


def _used(statement: ast.stmt) -> set[str]:
    """The module's own names. A layer's `x` is not the script's."""
    waiting, names = [_compiled(statement, "")], set()
    while waiting:
        code = waiting.pop()
        waiting += [each for each in code.co_consts if isinstance(each, CodeType)]
        names |= {
            each.argval for each in dis.get_instructions(code) if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        }
    return names


def _compiled(statement: ast.stmt, file: str) -> CodeType:
    module = ast.parse("")
    module.body = [statement]
    return compile(module, file, "exec", dont_inherit=True)


def _imports_all(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*"
