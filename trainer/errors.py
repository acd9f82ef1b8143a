"""Errors that need no traceback."""

# argparse's code for bad flags. The keeper does not restart a run whose trainer ended with it.
EXIT_DO_NOT_RETRY = 2


class CannotTrain(Exception):
    """The same flags and data would fail the same way again."""
