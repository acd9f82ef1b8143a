"""How a process ended, and whether one of tfherd's own is worth starting again."""

import signal
import time

MOST_DEATHS = 5
_WITHIN_SECONDS = 120.0


def ending_in_words(code: int) -> str:
    """`code` is minus the signal's number if one killed it."""
    if code >= 0:
        return f"exited with code {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"


class Deaths:
    """Of a keeper, a tunnel or a supervisord."""

    def __init__(self) -> None:
        self._times: list[float] = []

    def note(self) -> bool:
        """Returns whether to start it again."""
        now = time.monotonic()
        self._times = [*(at for at in self._times if now - at < _WITHIN_SECONDS), now]
        return len(self._times) <= MOST_DEATHS
