"""`tfherd shell`: a playbook finds the task, and then this process hands over its terminal or its streams."""

import os
import signal
import sys
import tempfile
from pathlib import Path

import typer

from tfherd._cli import commands
from tfherd._cli.commands import Given, showing
from tfherd._transport import session


def open_shell(given: Given, task: str, command: str | None) -> None:
    # In a private folder, since a session may hold a password.
    with tempfile.TemporaryDirectory(prefix="tfherd-") as scratch, showing(has_result=True):
        os.environ[session.VARIABLE] = str(saved := Path(scratch, "session.json"))
        outcome = commands._run("shell", given, {"task": task})
        del os.environ[session.VARIABLE]
        if outcome.signal or outcome.code or not saved.exists():  # none after --list-tasks, say
            raise typer.Exit(128 + outcome.signal if outcome.signal else int(outcome.code != 0))
        found = session.Session.load(saved)
        argv = found.in_a_terminal(asked="") if command is None and os.isatty(0) else None
    if argv:
        for number in (
            signal.SIGPIPE,
            signal.SIGXFSZ,
        ):  # Python ignores them, and a program would inherit that
            signal.signal(number, signal.SIG_DFL)
        sys.stderr.flush()
        os.execvp(argv[0], argv)
    with showing(bars=False, has_result=True):
        try:
            code = found.relay(asked="" if command is None else command or ":")
        except KeyboardInterrupt:
            code = 128 + signal.SIGINT
    raise typer.Exit(code)
