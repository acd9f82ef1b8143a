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

_USUAL = {"tf": tf, "np": np, "K": tf.keras.backend, "keras": tf.keras, "backend": tf.keras.backend}
_DEFINITIONS, _IMPORTS = (ast.ClassDef, ast.FunctionDef), (ast.Import, ast.ImportFrom)
_SAY_WHICH = "Give the job an args.custom_objects_fn that returns the right one."


class Definitions:
    """Those of the Python files in a folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._modules: dict[Path, list[ast.stmt]] = {}
        self._made: dict[Path, tuple[dict[str, Any], set[ast.stmt]]] = {}
        for file in sorted(folder.rglob("*.py"), key=lambda path: (len(path.parts), path)):
            with suppress(SyntaxError, ValueError):
                self._modules[file] = ast.parse(file.read_bytes()).body

    def own(self) -> set[str]:
        """Names that are meant even if Keras has them too: layers, and functions handed to a call."""
        statements = [each for body in self._modules.values() for each in body]
        calls = (node for each in statements for node in ast.walk(each) if isinstance(node, ast.Call))
        arguments = (x for call in calls for x in [*call.args, *(each.value for each in call.keywords)])
        handed = {getattr(x, "id", "") for each in arguments for x in getattr(each, "elts", [each])}
        functions = {each.name for each in statements if isinstance(each, ast.FunctionDef)}
        classes = (each for each in statements if isinstance(each, ast.ClassDef))
        layers = {each.name for each in classes if any("call" in _bound(method) for method in each.body)}
        return (functions & handed) | (layers - {"Model", "Sequential"})

    def find(self, name: str) -> Any:
        """None if the code has no such name."""
        if name in _USUAL:
            return _USUAL[name]
        binding = [(file, x) for file, body in self._modules.items() for x in body if name in _bound(x)]
        defined = [(file, each) for file, each in binding if isinstance(each, _DEFINITIONS)]
        # Only a Lambda needs a constant, and takes that of its own file.
        beside_a_lambda = [(file, each) for file, each in binding if b"Lambda" in file.read_bytes()]
        assigned = [(file, each) for file, each in binding if not isinstance(each, _IMPORTS)]
        texts = {file: ast.dump(each) for file, each in defined or beside_a_lambda or assigned or binding[:1]}
        if len(set(texts.values())) > 1:
            files = " and ".join(str(file.relative_to(self._folder)) for file in texts)
            raise CannotTrain(f"{files} each define {name}. {_SAY_WHICH}")
        return next((self._value(file, name) for file in texts), None)

    def _value(self, file: Path, name: str) -> Any:
        """Only the statements that it depends on are run, since a script may train as it is imported."""
        body, names, shown = self._modules[file], {name}, file.relative_to(self._folder)
        needed: set[ast.stmt] = set()
        while True:
            more = {each for each in body if names & {*_bound(each)}} - needed
            if not more:
                break
            needed |= more
            names |= {used for each in more for used in _used(each)}
        values = {x for each in needed if isinstance(each, (ast.Assign, ast.AnnAssign)) for x in _bound(each)}
        for each in (each for each in body if each not in needed or isinstance(each, _DEFINITIONS)):
            for changed in values & {*_changed(each)}:
                raise CannotTrain(
                    f"{shown} changes {changed} as it runs (line {each.lineno}), so the value of {name} is "
                    f"not certain. {_SAY_WHICH}"
                )
        fresh = {"__name__": file.stem, "__package__": ".".join(shown.parent.parts), "__file__": str(file)}
        scope, done = self._made.setdefault(file, (fresh, set()))
        sys.path += [str(file.parent), str(self._folder)]  # as when the script is run
        with users_code(f"{name} cannot be taken from {shown}"):
            for each in (x for x in body if (x in needed or _imports_all(x)) and x not in done):
                exec(_compiled(each, str(file)), scope)
                done.add(each)
        return scope.get(name)


def _bound(statement: ast.stmt) -> Iterator[str]:
    """The names that a plain statement sets, or sets an item of."""
    if isinstance(statement, _DEFINITIONS):
        yield statement.name
    elif isinstance(statement, _IMPORTS):
        yield from (each.asname or each.name.partition(".")[0] for each in statement.names)
    elif isinstance(statement, (ast.Assign, ast.AnnAssign, ast.AugAssign)):
        yield from _changed(statement)
    elif isinstance(statement, (ast.Try, ast.If)) and all(isinstance(x, _IMPORTS) for x in statement.body):
        yield from (name for each in statement.body for name in _bound(each))


def _changed(statement: ast.stmt) -> Iterator[str]:
    """The module's names that it may change, in any way."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Global):
            yield from node.names
        elif isinstance(statement, _DEFINITIONS):
            continue
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            target: Any = node.value if isinstance(node, ast.Subscript) else node
            yield from [target.id] if isinstance(target, ast.Name) else ()
        elif isinstance(node, ast.Attribute) and node.attr in ("update", "append", "extend", "insert", "pop"):
            yield getattr(node.value, "id", "")


def _used(statement: ast.stmt) -> set[str]:
    """The module's own names. A layer's `x` is not the script's."""
    waiting, names = [_compiled(statement, "")], set()
    while waiting:
        code = waiting.pop()
        waiting += [each for each in code.co_consts if isinstance(each, CodeType)]
        names |= {x.argval for x in dis.get_instructions(code) if x.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    return names


def _compiled(statement: ast.stmt, file: str) -> CodeType:
    module = ast.parse("")
    module.body = [statement]
    return compile(module, file, "exec", dont_inherit=True)


def _imports_all(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*"
