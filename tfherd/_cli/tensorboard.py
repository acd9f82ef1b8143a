"""`tfherd tensorboard`: serve the curves here, while a playbook keeps fetching them."""

import json
import signal
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import typer

from tfherd._base import events
from tfherd._base.paths import shown
from tfherd._cli import board, commands
from tfherd._cli.commands import Given, showing
from tfherd._comparing import view
from tfherd._results.folder import Results


def show(given: Given, port: int | None, as_json: bool = False) -> None:
    with showing():
        name = commands.name_of(given)
    results = Results(Path.cwd() / "runs", name)
    has_curves, urls, stack = view.has_curves(results), list[str](), ExitStack()

    def serve() -> None:
        urls.append(board.serve(stack.enter_context(view.kept_up(results)), port))
        events.say("Serving", f"{urls[0]}  (Ctrl-C ends TensorBoard, not the run)")
        if as_json:
            events.output(json.dumps({"format": 1, "name": name, "url": urls[0]}))

    def before_showing(event: events.Event) -> events.Event:
        if event.kind == "fetched" and not urls:  # not sooner: the folder may have held another run
            serve()
        return replace(event, kind="warning") if event.kind == "error" and has_curves and not urls else event

    with showing(bars=not given.verbosity, has_result=as_json, edit=before_showing), stack:
        outcome = commands._run("tensorboard", given, {})
        if outcome.code and not outcome.signal and has_curves and not urls:
            events.say("Results", f"Showing what was fetched earlier, in {shown(results.folder)}/")
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, lambda *_: sys.exit(0))
            serve()
            while True:
                signal.pause()
    raise typer.Exit(int(outcome.code != 0 and not outcome.signal))
