"""Answer the laptop's calls on one run's folder, a line of JSON each. The first has the modules' source."""

import gc
import json
import signal
import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

_SECONDS_OF_SILENCE = 15  # a laptop that has lost its network must not keep a lock


class Sources:
    def __init__(self, sources: dict[str, str]) -> None:
        self._sources = sources

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        if name not in self._sources:
            return None
        return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self._sources[module.__name__], module.__name__, "exec"), vars(module))


def _next_call() -> bytes:
    """An empty line only shows that the laptop is still there."""
    parts = [b""]
    while not parts[-1].endswith(b"\n"):
        signal.alarm(_SECONDS_OF_SILENCE)
        parts.append(sys.stdin.buffer.readline(16_384))
        if not parts[-1]:
            return b""
    signal.alarm(0)
    return b"".join(parts)


def main() -> None:
    gc.disable()  # it would sweep a long listing again and again
    sys.meta_path.insert(0, Sources(json.loads(_next_call())))
    while line := _next_call():
        if line.isspace():
            continue
        name, arguments = json.loads(line)
        module, function = name.split(".")
        try:
            called = getattr(import_module(f"launcher._store.{module}"), function)
            answer = {"returned": called(Path(sys.argv[1]), **arguments)}
        except OSError as error:
            answer = {"error": str(error)}
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
