"""Show events: plain lines, and bars where there is a terminal to draw them on."""

import sys
import time
from types import TracebackType
from typing import Self

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TaskID, TextColumn
from rich.table import Column
from rich.text import Text

from tfherd import wording
from tfherd.events import Event

_LABEL_WIDTH = 10
_SECONDS_BETWEEN_PLAIN_REPORTS = 10


class _TimeLeft(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_time_left(task), style="dim", no_wrap=True)


def _time_left(task: Task) -> str:
    return f"{wording.duration(task.time_remaining)} left" if task.time_remaining else ""


class Terminal:
    """Progress goes to standard output, unless that is kept for a result. Problems go to standard error."""

    def __init__(self, *, bars: bool = True, has_result: bool = False) -> None:
        self._stream = sys.stderr if has_result else sys.stdout
        self._console = Console(file=self._stream, highlight=False, soft_wrap=True)
        self._problems = Console(stderr=True, highlight=False, soft_wrap=True)
        self._draws = bars and self._stream.isatty() and not self._console.is_dumb_terminal
        self._progress = Progress(
            TextColumn("{task.description}", style="bold", markup=False),
            BarColumn(bar_width=None, table_column=Column(ratio=1, min_width=6, max_width=30)),
            TextColumn("{task.fields[text]}", markup=False),
            _TimeLeft(),
            console=self._console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=5,
            speed_estimate_period=300,
        )
        self._bars: dict[str, TaskID] = {}
        self._reported: dict[str, tuple[float, str]] = {}
        self._errors: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.clear_bars()

    def clear_bars(self) -> None:
        for label in list(self._bars):
            self._end_bar(label)

    def show(self, event: Event) -> None:
        match event.kind:
            case "line":
                self._line(event.label, event.text)
            case "warning":
                self._problem("Warning: ", "bold yellow", event.text)
            case "error" if event.text not in self._errors:  # each host may find the same fault
                self._errors.add(event.text)
                self._problem("Error: ", "bold red", event.text)
            case "output":
                print(event.text, flush=True)
            case "diff":
                self._console.print(Text(event.text))
            case "bar":
                self._bar(event)
            case "bar_end":
                self._end_bar(event.label)

    def _line(self, label: str, text: str) -> None:
        self._console.print(Text.assemble((f"{label} ".ljust(_LABEL_WIDTH), "bold"), text))

    def _problem(self, heading: str, style: str, text: str) -> None:
        drawing = self._progress.live.is_started
        if drawing:
            self._progress.stop()
        self._problems.print(Text.assemble((heading, style), text))
        if drawing:
            self._progress.start()

    def _bar(self, event: Event) -> None:
        label = event.label
        if label not in self._bars:
            self._bars[label] = self._progress.add_task(label.ljust(_LABEL_WIDTH - 1), total=None, text="")
            self._reported[label] = (time.monotonic(), "")
            if self._draws:
                self._progress.start()
        task = self._task(label)
        if (task.total is None) != (event.total is None) or event.done < task.completed:
            task.total = event.total  # Rich's own methods cannot take a total away
            self._progress.reset(task.id, completed=int(event.done))  # a resumed run's head start is no speed
        self._progress.update(task.id, total=event.total, completed=event.done, text=event.text)

        at, text = self._reported[label]
        if not self._draws and event.text != text and time.monotonic() - at >= _SECONDS_BETWEEN_PLAIN_REPORTS:
            self._reported[label] = (time.monotonic(), event.text)
            self._line(label, f"{event.text}  {_time_left(task)}".strip())

    def _task(self, label: str) -> Task:
        return next(task for task in self._progress.tasks if task.id == self._bars[label])

    def _end_bar(self, label: str) -> None:
        if label in self._bars:
            self._progress.remove_task(self._bars.pop(label))
        if not self._bars and self._progress.live.is_started:
            self._progress.stop()
