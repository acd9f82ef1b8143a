"""TFLite 1.14 aborts the process on many a model that it cannot take, so it runs in a process of its own."""

from __future__ import annotations

import os
import pickle
import signal
import sys
import tempfile
from typing import Callable, TypeVar

from trainer._base.errors import CannotTrain, gist

_T = TypeVar("_T")


def isolated(work: Callable[[], _T], failure: str) -> _T:
    """`work` must use no session, since a fork has none of its threads."""
    sys.stdout.flush()
    sys.stderr.flush()
    with tempfile.TemporaryFile() as result, tempfile.TemporaryFile() as said:
        child = os.fork()
        if not child:
            try:
                for stream in (1, 2):
                    os.dup2(said.fileno(), stream)
                pickle.dump(work(), result)
                result.flush()
                os._exit(0)
            except Exception as error:
                os.write(2, f"\n{gist(error)}".encode())
            finally:
                os._exit(1)
        status = os.waitpid(child, 0)[1]
        result.seek(0)
        if not status:
            found: _T = pickle.load(result)
            return found
        said.seek(0)
        lines = said.read().decode(errors="replace").splitlines()
    reasons = [line.strip(" .") for line in lines if line.strip() and not line.startswith(("INFO", "Note"))][
        -1:
    ]
    reasons += [f"it ended with {signal.Signals(os.WTERMSIG(status)).name}"] if os.WIFSIGNALED(status) else []
    raise CannotTrain(f"{failure}: {'; '.join(reasons)}. Use another format.")
