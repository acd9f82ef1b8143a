"""Progress bars: drawn on a terminal, and otherwise only reckoned, for their time left."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, ProgressColumn, Task, TextColumn
from rich.table import Column
from rich.text import Text

from tfherd._base import wording


class _TimeLeft(ProgressColumn):
    def render(self, task: Task) -> Text:
        return Text(_time_left(task), style="dim", no_wrap=True)


def _time_left(task: Task) -> str:
    return f"{wording.duration(task.time_remaining)} left" if task.time_remaining else ""


class Bars:
    def __init__(self, stream: TextIO, wanted: bool, label_width: int) -> None:
        console = Console(file=stream, highlight=False, soft_wrap=True)
        self.are_drawn = wanted and stream.isatty() and not console.is_dumb_terminal
        self._progress = Progress(
            TextColumn(f"{{task.description:{label_width}}}", style="bold", markup=False),
            BarColumn(bar_width=None, table_column=Column(ratio=1, min_width=6, max_width=30)),
            TextColumn("{task.fields[text]}", markup=False),
            _TimeLeft(),
            console=console,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            refresh_per_second=5,
            speed_estimate_period=300,
        )

    def update(self, label: str, done: float, total: float | None, text: str) -> str:
        """Returns the time left, in words."""
        if label not in self._tasks():
            self._progress.add_task(label, total=None, text="")
            if self.are_drawn:
                self._progress.start()
        task = self._tasks()[label]
        if (task.total is None) != (total is None) or done < task.completed:
            task.total = total  # Rich's own methods cannot take a total away
            self._progress.reset(task.id, completed=int(done))  # a resumed run's head start is no speed
        self._progress.update(task.id, total=total, completed=done, text=text)
        return _time_left(task)

    def end(self, label: str) -> None:
        if task := self._tasks().get(label):
            self._progress.remove_task(task.id)
        if not self._progress.tasks and self._progress.live.is_started:
            self._progress.stop()

    @contextmanager
    def out_of_the_way(self) -> Iterator[None]:
        """While something else is printed."""
        drawing = self._progress.live.is_started
        if drawing:
            self._progress.stop()
        yield
        if drawing:
            self._progress.start()

    def _tasks(self) -> dict[str, Task]:
        return {task.description: task for task in self._progress.tasks}
