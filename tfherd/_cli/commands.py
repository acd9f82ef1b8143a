"""Carry out a command that has been parsed: run its playbook, and show what happens."""

import os
import shlex
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

import typer

from tfherd._base import events
from tfherd._base.errors import UserError, message_of
from tfherd._base.paths import COLLECTION, cache_dir, shown
from tfherd._cli import by_hand, playbook
from tfherd._cli.terminal import Terminal
from tfherd._context import inventory_cache
from tfherd._hosts.facts import SUPPORTED_SYSTEM, laptop_system
from tfherd._job import job_file

Flag = bool | int | float | str | list[str]

NO_JOB = Path()

_ONLY_ASK = ("status", "fetch", "ls", "gpus")
_HAVE_A_RESULT = ("plan", "status", "ls", "gpus", "logs", "evaluate", "predict", "export")
_LOCAL_INVENTORY = COLLECTION / "inventory/local.yml"


@dataclass(frozen=True)
class Given:
    """What every command with a job and an inventory takes."""

    job: Path
    inventory: Path | None
    settings: list[str] | None
    for_ansible: list[str] | None
    verbosity: int
    playbook: Path | None = None  # the user's own


def play(name: str, given: Given, **flags: Flag) -> None:
    has_result = name in _HAVE_A_RESULT or bool(flags.get("json"))
    submitted: dict[str, str] = {}  # job files, by the run's name

    def note(event: events.Event) -> events.Event:
        if event.kind == "submitted":
            submitted[event.label] = event.text
        return event

    with showing(bars=not given.verbosity, has_result=has_result, edit=note) as terminal:
        outcome = _run(name, given, flags)
        terminal.clear_bars()
        if name == "wait" and outcome.signal:
            events.say("Detached", "The run is left as it is. Run the same command again to wait for it")
        elif submitted and (outcome.signal or flags.get("detach")):
            _say_how_to_return(given, submitted, bool(flags.get("wait")))
        elif outcome.signal and name != "logs":
            events.say("Cut off", "Run the same command again to go on from here")
    raise typer.Exit(128 + outcome.signal if outcome.signal else int(outcome.code != 0))


def clean(runs: list[Given], **flags: Flag) -> None:
    """Goes on after one that is refused."""
    with showing():
        if not runs:
            raise UserError("Name the runs to clean, or their job files, before the --.")
        for given in runs[
            1:
        ]:  # before any is removed: with a forgotten -i, the hosts would be the wrong ones
            try:
                name_of(given)
            except UserError as error:
                cure = "Put -i before an inventory, and --set before each setting."
                raise UserError(f"{error}\nNothing was cleaned. {cure}") from None
    refused = []
    for given in runs:
        try:
            play("clean", given, **flags)
        except typer.Exit as ending:
            if ending.exit_code > 1 or len(runs) == 1:  # above 1, by a signal
                raise
            refused += [str(given.job)] * ending.exit_code
    if refused:
        with showing():
            raise UserError(f"Not cleaned: {', '.join(refused)}.")


def name_of(given: Given) -> str:
    """Of the run, for a command that takes its name in place of the job file."""
    path = given.job.expanduser()
    return path.name if job_file._is_a_name(path) else job_file.load(path, given.settings or []).name


def only_tests(given: Given) -> bool:
    """A job that cannot be read is left for the playbook to report."""
    with suppress(UserError):
        return job_file.load(given.job.expanduser(), given.settings or []).only_tests
    return False


def build(path: Path, settings: list[str], cuda: bool, _export: bool = False) -> None:
    from tfherd._data import sample  # here, so that the other commands start sooner
    from tfherd._pretrained import converted
    from tfherd._runtime import layers

    with showing():
        job = job_file.load(path.expanduser(), settings)
        shipped, exporting = layers.Layers.of(job.runtime), job.for_export()
        wanted = [shipped.tools, layers.rsync(), shipped.tfherd, shipped.runtime]
        wanted += [shipped.cuda] if cuda and shipped.cuda else []
        wanted += [layers.optuna()] if job.sweep else []
        wanted += [layers.export()] if _export else []
        if job.requirements:
            wanted.append(layers.of_requirements(job.requirements, job.runtime))
        if exporting.runtime != job.runtime and job._has_tensorflow:
            wanted.append(layers.Layers.of(exporting.runtime).runtime)
            try:
                if exporting.requirements:
                    wanted.append(layers.of_requirements(exporting.requirements, exporting.runtime))
            except UserError as error:
                events.warn(f"export will need other requirements, by --set requirements=FILE. {error}")
        for layer in wanted:
            layers.archive(layer)
        data = sample.prepared(job.sample) if job.sample else job.data_folder
        if job._pretrained:
            events.say("Weights", shown(converted.weights_for(job, data)))
        events.say("Done", f"{', '.join(layer.name for layer in wanted)} are in {cache_dir()}")


def python(arguments: list[str]) -> None:
    from tfherd._runtime import catalog, layers  # here, so that the other commands start sooner

    with showing(has_result=True):
        if laptop_system() != SUPPORTED_SYSTEM:
            raise UserError("TensorFlow 1.14 needs x86-64 Linux. Run this on such a machine.")
        shipped = layers.Layers.of("tf1.14")
        runtime, ours = layers.unpacked(shipped.runtime), str(layers.unpacked(shipped.tfherd))
        environment = os.environ | {"PYTHONNOUSERSITE": "1"}
        first = [("PYTHONPATH", ours), ("TERMINFO_DIRS", f"{runtime}/share/terminfo")]
        if shipped.cuda and layers.is_built(shipped.cuda):
            first.append(("LD_LIBRARY_PATH", f"{layers.unpacked(shipped.cuda)}/lib"))
        if layers.is_built(layers.export()) and any(word.endswith("exporting") for word in arguments):
            first.append(("PYTHONPATH", f"{layers.unpacked(layers.export())}/{catalog.EXPORT_PACKAGES}"))
        if rules := by_hand.rules(arguments, environment):
            environment["TFHERD_PEERS"] = by_hand.kept_open(rules)
            first += catalog.preloading_the_guard(ours).items()
    for key, path in first:
        environment[key] = ":".join(filter(None, [path, environment.get(key)]))
    program = runtime / "bin/python"
    os.execve(program, [str(program), *arguments], environment)


@contextmanager
def showing(
    *, bars: bool = True, has_result: bool = False, edit: events.Editor = lambda event: event
) -> Iterator[Terminal]:
    with (
        Terminal(bars=bars, has_result=has_result) as terminal,
        events.listening(lambda event: terminal.show(edit(event))),
    ):
        try:
            yield terminal
        except BrokenPipeError:
            raise  # as after `| head`; Typer ends quietly
        except (UserError, OSError) as error:
            terminal.show(events.Event("error", text=message_of(error)))
            raise typer.Exit(1) from None


def _run(name: str, given: Given, flags: dict[str, Flag]) -> playbook.Outcome:
    values = {"job": str(given.job.expanduser()), "set": given.settings or [], **flags}
    variables = {f"tfherd_{key}": value for key, value in values.items()}
    inventory = (given.inventory or _LOCAL_INVENTORY).expanduser()
    remembered = None if given.for_ansible or given.playbook else inventory_cache.place(inventory)
    only_asks = name in _ONLY_ASK and not (flags.get("follow") or given.verbosity)
    if only_asks and remembered and (recalled := inventory_cache.recall(remembered)):
        from tfherd._cli import direct  # here, so that the other commands start sooner

        try:
            direct.run(name, values | recalled[0], recalled[1])
        except KeyboardInterrupt:
            return playbook.Outcome(signal=signal.SIGINT)
        return playbook.Outcome()
    variables |= {"_tfherd_set": given.settings} if given.playbook and given.settings else {}
    own = given.playbook and given.playbook.expanduser()
    return playbook.run(name, inventory, variables, given.for_ansible or [], given.verbosity, remembered, own)


def _say_how_to_return(given: Given, submitted: dict[str, str], waits: bool) -> None:
    program = shlex.quote(shown(Path(sys.argv[0] if shutil.which("tfherd") != sys.argv[0] else "tfherd")))
    events.say("Detached", "The run goes on without this laptop")
    events.say("", f"To attach: {program} deploy {_as_typed(given, *['--wait'] * waits)}")
    # A playbook of the user's own chooses its jobs and their names.
    own = [
        replace(given, job=Path(job), settings=[f"name={name}"], playbook=None)
        for name, job in submitted.items()
    ]
    for each in own if given.playbook else [given]:
        events.say("", f"To stop:   {program} stop {_as_typed(each)}")


def _as_typed(given: Given, *options: str) -> str:
    words = [str(given.job), *(["-i", str(given.inventory)] if given.inventory else []), *options]
    words += ["--playbook", str(given.playbook)] if given.playbook else []
    for setting in given.settings or []:  # a variable's value may be a secret
        words += ["--set", f"{setting.partition('=')[0]}=..." if setting.startswith("env.") else setting]
    return shlex.join([*words, *(["--", *given.for_ansible] if given.for_ansible else [])])
