"""The `tfherd` command."""

import shlex
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from tfherd import events, job_file, playbook
from tfherd.errors import UserError, message_of, suggest
from tfherd.job import SAMPLE_MNIST
from tfherd.paths import COLLECTION, VERSION, cache_dir, shown
from tfherd.terminal import Terminal

app = typer.Typer(
    help="Train TensorFlow 1.14 jobs on machines that you reach by SSH. Ansible's own options go after --.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

_LOCAL_INVENTORY = COLLECTION / "inventory/local.yml"

JobFile = Annotated[Path, typer.Argument(metavar="JOB", help="The job file.")]
Inventory = Annotated[
    Path | None, typer.Option("--inventory", "-i", help="An Ansible inventory. The default is this machine.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a job key, as in args.lr=0.1.")
]
Verbosity = Annotated[int, typer.Option("--verbose", "-v", count=True, help="Show Ansible's own output.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ForAnsible = Annotated[list[str] | None, typer.Argument(metavar="[-- ANSIBLE_OPTIONS]", hidden=True)]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"tfherd {VERSION}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


@app.command()
def deploy(
    job: JobFile,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    detach: Annotated[bool, typer.Option("--detach", help="Return once the run has started.")] = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="Apply a change to a run that is under way.")
    ] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start at step 0; earlier results are kept.")
    ] = False,
    verbosity: Verbosity = 0,
) -> None:
    """Check, ship, start, watch and collect."""
    _play(
        "deploy",
        job,
        inventory,
        settings,
        for_ansible,
        verbosity,
        detach=detach,
        restart=restart,
        fresh=fresh,
    )


@app.command()
def role(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The role.")],
    job: JobFile,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    limit: Annotated[str | None, typer.Option(metavar="HOST", help="Only on these hosts.")] = None,
    verbosity: Verbosity = 0,
) -> None:
    """Run one role alone."""
    roles = [folder.name for folder in (COLLECTION / "roles").iterdir()]
    if name not in roles:
        with _showing():
            raise UserError(f"There is no role {name!r} (make: ROLE=). {suggest(name, roles)}")
    options = [*([f"--limit={limit}"] if limit else []), *(for_ansible or [])]
    _play("role", job, inventory, settings, options, verbosity, role=name)


@app.command()
def plan(
    job: JobFile,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    as_json: AsJson = False,
    verbosity: Verbosity = 0,
) -> None:
    """Show the tasks as they would start, contacting no host."""
    _play("plan", job, inventory, settings, for_ansible, verbosity, json=as_json)


@app.command()
def status(
    job: JobFile,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    as_json: AsJson = False,
    verbosity: Verbosity = 0,
) -> None:
    """Show where the run stands."""
    _play("status", job, inventory, settings, for_ansible, verbosity, json=as_json)


@app.command()
def stop(
    job: JobFile,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    verbosity: Verbosity = 0,
) -> None:
    """End the run. The built-in trainer saves first."""
    _play("stop", job, inventory, settings, for_ansible, verbosity)


@app.command()
def build(
    job: JobFile,
    settings: Settings = None,
    cuda: Annotated[bool, typer.Option("--cuda", help="Also the layer for GPU hosts.")] = False,
    verbosity: Annotated[int, typer.Option("--verbose", "-v", count=True, hidden=True)] = 0,
) -> None:
    """Fill the cache, so that deploying needs no internet."""
    from tfherd.data import sample  # here, so that the other commands start sooner
    from tfherd.runtime import layers

    with _showing():
        loaded = job_file.load(job.expanduser(), settings or [])
        shipped = layers.Layers.of(loaded.runtime)
        wanted = [shipped.tools, shipped.tfherd, shipped.runtime, *([shipped.cuda] if cuda else [])]
        for layer in wanted:
            layers.archive(layer)
        if loaded.data == SAMPLE_MNIST:
            sample.mnist()
        events.say("Done", f"{', '.join(layer.name for layer in wanted)} are in {cache_dir()}")


def _play(
    name: str,
    job: Path,
    inventory: Path | None,
    settings: list[str] | None,
    for_ansible: list[str] | None,
    verbosity: int,
    **flags: bool | str,
) -> None:
    job, hosts = job.expanduser(), (inventory or _LOCAL_INVENTORY).expanduser()
    variables = {
        f"tfherd_{key}": value for key, value in {"job": str(job), "set": settings or [], **flags}.items()
    }
    with _showing(bars=not verbosity, has_result=name in ("plan", "status")) as terminal:
        outcome = playbook.run(name, hosts, variables, for_ansible or [], verbosity)
        terminal.clear_bars()
        if "submitted" in outcome.heard and (outcome.signal or flags.get("detach")):
            _say_how_to_return(job, inventory, settings or [], for_ansible or [])
        elif outcome.signal:
            events.say("Cut off", "Run the same command again to go on from here")
    raise typer.Exit(128 + outcome.signal if outcome.signal else int(outcome.code != 0))


def _say_how_to_return(
    job: Path, inventory: Path | None, settings: list[str], for_ansible: list[str]
) -> None:
    program = sys.argv[0] if shutil.which("tfherd") != sys.argv[0] else "tfherd"
    words = [str(job), *(["-i", str(inventory)] if inventory else [])]
    for setting in settings:  # a variable's value may be a secret
        words += ["--set", f"{setting.partition('=')[0]}=..." if setting.startswith("env.") else setting]
    rest = shlex.join([*words, *(["--", *for_ansible] if for_ansible else [])])
    events.say("Detached", "The run goes on without this laptop")
    for purpose, command in (("To attach:", "deploy"), ("To stop:", "stop")):
        events.say("", f"{purpose:11}{shlex.quote(shown(Path(program)))} {command} {rest}")


@contextmanager
def _showing(*, bars: bool = True, has_result: bool = False) -> Iterator[Terminal]:
    with Terminal(bars=bars, has_result=has_result) as terminal, events.listening(terminal.show):
        try:
            yield terminal
        except BrokenPipeError:
            raise  # as after `| head`; Typer ends quietly
        except (UserError, OSError) as error:
            events.emit(events.Event("error", text=message_of(error)))
            raise typer.Exit(1) from None


def main() -> None:
    app(prog_name="tfherd")
