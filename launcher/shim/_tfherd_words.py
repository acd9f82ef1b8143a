"""What the shim tells the user, in the task's log and through the keeper."""

import os
import sys
from contextlib import suppress
from typing import NoReturn

_EXIT_DO_NOT_RETRY = 2


def tell(message: str) -> None:
    print(f"tfherd: {message}", file=sys.stderr, flush=True)


def warn(message: str) -> None:
    tell(f"warning: {message}")
    # Only the chief has that variable.
    with suppress(KeyError, OSError), open(os.environ["TFHERD_WARNINGS"], "ab") as file:
        file.write(os.fsencode(f"{message}\n"))


def refuse(message: str) -> NoReturn:
    try:
        print(f"error: {message}", file=sys.stderr, flush=True)
        sys.stdout.flush()
    finally:
        os._exit(_EXIT_DO_NOT_RETRY)  # SystemExit could be caught, or end only one thread
