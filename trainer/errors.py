"""Errors that need no traceback."""

# argparse's code for bad flags. The keeper does not restart a run whose trainer ended with it.
EXIT_DO_NOT_RETRY = 2


class TrainerError(Exception):
    """Another attempt may succeed."""

    exit_code = 1


class CannotTrain(TrainerError):
    """The same flags and data would fail the same way again."""

    exit_code = EXIT_DO_NOT_RETRY


def gist(error: Exception) -> str:
    """The cause in one of TensorFlow's errors, without the graph's stack that follows it."""
    lines = str(getattr(error, "message", error)).splitlines()
    preambles = ("From /job:", "root error(s) found")
    cause = next((line for line in lines if not any(p in line for p in preambles)), type(error).__name__)
    return cause.partition("Label values:")[0].strip(" .")  # a whole batch's labels would follow
