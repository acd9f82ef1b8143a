"""`tfherd tensorboard`: serve the curves here, while a playbook keeps fetching them."""

import signal
import sys
from dataclasses import replace
from pathlib import Path

import typer

from tfherd._base import events
from tfherd._cli import board, commands
from tfherd._cli.commands import Given, showing
from tfherd._job import job_file


def show(given: Given, port: int | None) -> None:
    with showing():
        logdir = Path("runs", job_file.load(given.job.expanduser(), given.settings or []).name, "model")
    has_events, urls = any(logdir.rglob("*tfevents*")), list[str]()

    def serve() -> None:
        urls.append(board.serve(logdir, port))
        events.say("Serving", f"{urls[0]}  (Ctrl-C ends TensorBoard, not the run)")

    def before_showing(event: events.Event) -> events.Event:
        if event.kind == "fetched":  # not sooner: the folder may have held another run
            serve()
        return replace(event, kind="warning") if event.kind == "error" and has_events and not urls else event

    with showing(bars=not given.verbosity, edit=before_showing):
        outcome = commands._run("tensorboard", given, {})
        if outcome.code and not outcome.signal and has_events and not urls:
            events.say("Results", f"Showing what was fetched earlier, in {logdir}/")
            serve()
            ending = {signal.SIGINT, signal.SIGTERM}
            for number in ending:
                signal.signal(number, lambda *_: sys.exit(0))
            while True:
                signal.pause()
    raise typer.Exit(int(outcome.code != 0 and not outcome.signal))
