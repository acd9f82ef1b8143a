"""Show events: plain lines, and bars where there is a terminal to draw them on."""

import os
import sys
import threading
import time
from contextlib import nullcontext
from functools import cached_property
from types import TracebackType
from typing import TYPE_CHECKING, Self, TextIO

import typer

from tfherd._base.events import Event

if TYPE_CHECKING:
    from tfherd._cli.progress import Bars

_LABEL_WIDTH = 10
_SECONDS_BETWEEN_PLAIN_REPORTS = 10


class Terminal:
    """Progress goes to standard output, unless that is kept for a result. Problems go to standard error."""

    def __init__(self, *, bars: bool = True, has_result: bool = False) -> None:
        self._stream = sys.stderr if has_result else sys.stdout
        self._wants_bars = bars
        self._reported: dict[str, tuple[float, str]] = {}  # by each bar under way: when, and what
        self._errors: set[str] = set()
        self._lock = threading.Lock()  # a fetch has a thread for each host

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.clear_bars()

    def clear_bars(self) -> None:
        for label in list(self._reported):
            self._end_bar(label)

    def show(self, event: Event) -> None:
        with self._lock:
            match event.kind:
                case "line":
                    self._line(event.label, event.text)
                case "warning":
                    self._print(sys.stderr, "Warning: ", event.text, "yellow")
                case "error" if event.text not in self._errors:  # each host may find the same fault
                    self._errors.add(event.text)
                    self._print(sys.stderr, "Error: ", event.text, "red")
                case "output":
                    print(event.text, flush=True)
                case "diff":
                    self._print(self._stream, "", event.text)
                case "bar":
                    self._bar(event)
                case "bar_end":
                    self._end_bar(event.label)

    @cached_property
    def _bars(self) -> "Bars":
        from tfherd._cli.progress import Bars  # here, so that a command without bars starts sooner

        return Bars(self._stream, self._wants_bars, _LABEL_WIDTH - 1)

    def _line(self, label: str, text: str) -> None:
        self._print(self._stream, f"{label} ".ljust(_LABEL_WIDTH), text)

    def _print(self, stream: TextIO, heading: str, text: str, colour: str | None = None) -> None:
        if stream.isatty() and os.environ.get("TERM") != "dumb":
            heading = typer.style(heading, fg=None if os.environ.get("NO_COLOR") else colour, bold=True)
        with self._bars.out_of_the_way() if self._reported else nullcontext():
            print(heading + text, file=stream, flush=True)

    def _bar(self, event: Event) -> None:
        label, now = event.label, time.monotonic()
        time_left = self._bars.update(label, event.done, event.total, event.text)
        at, text = self._reported.setdefault(label, (now, ""))
        if not self._bars.are_drawn and event.text != text and now - at >= _SECONDS_BETWEEN_PLAIN_REPORTS:
            self._reported[label] = (now, event.text)
            self._line(label, f"{event.text}  {time_left}".strip())

    def _end_bar(self, label: str) -> None:
        if self._reported.pop(label, None):
            self._bars.end(label)
