"""Errors that need no traceback."""

from __future__ import annotations

import math
import os
import sys
import traceback
from contextlib import contextmanager
from typing import Iterator, NoReturn

from _tfherd_shared.task_status import EXIT_DO_NOT_RETRY

START_AFRESH = "Deploy with --fresh or a new name (by hand: another --model_dir)."


class TrainerError(Exception):
    """Another attempt may succeed."""

    exit_code = 1
    _final_cause = ""  # for the keeper to tell


class CannotTrain(TrainerError):
    """The same flags and data would fail the same way again."""

    exit_code = EXIT_DO_NOT_RETRY


class Diverged(CannotTrain):
    def __init__(self, finding: str) -> None:
        super().__init__(f"{finding} Training has diverged. Lower lr, or check the data.")


def check_finite(name: str, value: float, step: int) -> None:
    if not math.isfinite(value):
        raise Diverged(f"The {name} is {'NaN' if math.isnan(value) else 'infinite'} at step {step}.")


def leave(code: int) -> NoReturn:
    sys.stdout.flush()
    sys.stderr.flush()
    # TensorFlow's server has no clean shutdown, and closing a session waits for tasks that have left.
    os._exit(code)


@contextmanager
def users_code(failure: str) -> Iterator[None]:
    """Tell what went wrong in the user's own code, with the last line of theirs that ran."""
    try:
        yield
    except TrainerError:
        raise
    except Exception as error:
        here = os.path.join(os.getcwd(), "")
        frames = [
            each for each in traceback.extract_tb(error.__traceback__) if each.filename.startswith(here)
        ]
        place = "".join(f" ({each.filename[len(here) :]}, line {each.lineno})" for each in frames[-1:])
        raise CannotTrain(f"{failure}{place}: {type(error).__name__}: {gist(error)}.") from None


def gist(error: Exception) -> str:
    """The cause in one of TensorFlow's errors, without the graph's stack that follows it."""
    lines = str(getattr(error, "message", error)).splitlines()
    preambles = ("From /job:", "root error(s) found")
    cause = next((line for line in lines if not any(p in line for p in preambles)), type(error).__name__)
    return cause.partition("Label values:")[0].strip(" .")  # a whole batch's labels would follow
