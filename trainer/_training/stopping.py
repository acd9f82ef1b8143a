"""SIGTERM and SIGINT ask the chief to save and stop."""

from __future__ import annotations

import logging
import signal
from typing import Any

log = logging.getLogger(__name__)


class _Interrupted(BaseException):
    """Ends a validation. It is no Exception, so that it is not taken for a fault in the user's code."""


class StopRequest:
    def __init__(self) -> None:
        self.signal = 0
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._note)

    def exit_code(self, step: int, max_steps: int) -> int:
        stopped = self.signal and step < max_steps
        log.info("%s at step %d", "stopped" if stopped else "finished", step)
        return 128 + self.signal if stopped else 0

    def _note(self, number: int, frame: Any) -> None:
        self.signal = number
        signal.signal(number, signal.SIG_DFL)  # a second signal does not wait for the save
