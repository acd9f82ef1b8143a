"""What the shim tells the user, in the task's log."""

import os
import sys
from typing import NoReturn

_EXIT_DO_NOT_RETRY = 2


def tell(message: str) -> None:
    print(f"tfherd: {message}", file=sys.stderr, flush=True)


def refuse(message: str) -> NoReturn:
    try:
        print(f"error: {message}", file=sys.stderr, flush=True)
        sys.stdout.flush()
    finally:
        os._exit(_EXIT_DO_NOT_RETRY)  # SystemExit could be caught, or end only one thread
