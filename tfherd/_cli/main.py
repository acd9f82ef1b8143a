"""The `tfherd` command."""

from itertools import takewhile
from pathlib import Path
from typing import Annotated

import typer

from tfherd._base import events
from tfherd._base.errors import UserError, suggest
from tfherd._base.paths import ROLES, VERSION
from tfherd._cli import commands, compare, completion, prepare, starter
from tfherd._cli.commands import Given, play, showing
from tfherd._cli.parameters import (
    AsJson,
    Checkpoint,
    ForAnsible,
    Inventory,
    JobFile,
    JobOrName,
    Settings,
    Verbosity,
)

app = typer.Typer(
    help="Train TensorFlow 1.14 jobs on machines that you reach by SSH. Ansible's own options go after --.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(prepare.app, name="prepare")
app.command()(prepare.sample)
app.command()(compare.compare)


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
def init(
    photos: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Prepare this folder of class folders, and write a job for it."),
    ] = None,
) -> None:
    """Write a job.yml and an inventory.yml to begin with, in this folder."""
    with prepare._preparing():
        written = (
            starter._for_photos(Path.cwd(), photos.expanduser()) if photos else starter.write(Path.cwd())
        )
        events.say("Wrote", " and ".join(written))
        events.say("Next", "tfherd deploy job.yml -i inventory.yml")


@app.command()
def deploy(
    job: JobFile,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    detach: Annotated[bool, typer.Option("--detach", help="Return once the run has started.")] = False,
    restart: Annotated[
        bool, typer.Option("--restart", help="Restart a running job, to apply your changes.")
    ] = False,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start at step 0; earlier results are kept.")
    ] = False,
    verbosity: Verbosity = 0,
    resume_from: Annotated[
        str, typer.Option(metavar="PATH", help="Start from the checkpoint in this run folder.")
    ] = "",
    adopt: Annotated[
        bool,
        typer.Option("--adopt", help="Take over a run that was started from another copy of the project."),
    ] = False,
    playbook: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Run your own playbook in place of tfherd's.")
    ] = None,
    wait: Annotated[bool, typer.Option("--wait", help="Queue the run if its GPUs are not free.")] = False,
) -> None:
    """Train: check the hosts, send the job, start it, show its progress and fetch the results."""
    given = Given(job, inventory, settings, for_ansible, verbosity, playbook)
    if not playbook and commands.only_tests(given):
        play("evaluate", given)
    else:
        play(
            "deploy",
            given,
            detach=detach,
            restart=restart,
            fresh=fresh,
            resume_from=resume_from,
            adopt=adopt,
            wait=wait,
        )


@app.command()
def role(
    name: Annotated[str, typer.Argument(metavar="NAME", help="The role.")],
    job: JobFile,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    limit: Annotated[str | None, typer.Option(metavar="HOST", help="Only on these hosts.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Only say what would change.")] = False,
    diff: Annotated[bool, typer.Option("--diff", help="Show what changes.")] = False,
    verbosity: Verbosity = 0,
) -> None:
    """Run one role alone."""
    if name not in ROLES:
        with showing():
            raise UserError(f"There is no role {name!r} (make: ROLE=). {suggest(name, ROLES)}")
    chosen = {f"--limit={limit}": limit, "--check": check, "--diff": diff}
    options = [*(option for option in chosen if chosen[option]), *(for_ansible or [])]
    play("role", Given(job, inventory, settings, options, verbosity), role=name)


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
    play("plan", Given(job, inventory, settings, for_ansible, verbosity), json=as_json)


@app.command()
def doctor(
    job: JobFile,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    as_json: AsJson = False,
    verbosity: Verbosity = 0,
    train: Annotated[
        bool, typer.Option("--train", help="Also train a few steps on each device, and compare with the CPU.")
    ] = False,
) -> None:
    """Check every host, and list each problem with its fix."""
    play("doctor", Given(job, inventory, settings, for_ansible, verbosity), json=as_json, train=train)


@app.command()
def status(
    job: JobOrName,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    as_json: AsJson = False,
    verbosity: Verbosity = 0,
) -> None:
    """Show the state of the run and its tasks."""
    play("status", Given(job, inventory, settings, for_ansible, verbosity), json=as_json)


@app.command()
def wait(
    job: JobOrName,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    verbosity: Verbosity = 0,
) -> None:
    """Wait until the run ends. Exit 0 only if it succeeded."""
    play("wait", Given(job, inventory, settings, for_ansible, verbosity))


@app.command()
def ls(
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    as_json: AsJson = False,
    verbosity: Verbosity = 0,
) -> None:
    """List every run on the hosts."""
    play("ls", Given(commands.NO_JOB, inventory, None, for_ansible, verbosity), json=as_json)


@app.command()
def gpus(
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    as_json: AsJson = False,
    verbosity: Verbosity = 0,
) -> None:
    """Show every GPU, who holds it and who waits for it."""
    play("gpus", Given(commands.NO_JOB, inventory, None, for_ansible, verbosity), json=as_json)


@app.command()
def logs(
    job: JobOrName,
    task: Annotated[str, typer.Argument(metavar="[TASK]", help="As in worker-0.", show_default=False)] = "",
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Continue until the run ends.")] = False,
    tail: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Only the last N lines of each task.")
    ] = None,
    verbosity: Verbosity = 0,
) -> None:
    """Print the output of one task, or of all."""
    if task.startswith("-"):  # no task was named, and this is the first of Ansible's options
        task, for_ansible = "", [task, *(for_ansible or [])]
    given = Given(job, inventory, settings, for_ansible, verbosity)
    play("logs", given, task=task, follow=follow, tail=-1 if tail is None else tail)


@app.command()
def shell(
    job: JobOrName,
    task: Annotated[str, typer.Argument(metavar="[TASK]", help="The default is worker-0.")] = "",
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    command: Annotated[
        str | None,
        typer.Option("--command", "-c", metavar="COMMAND", help="Run this, and exit with its code."),
    ] = None,
    verbosity: Verbosity = 0,
) -> None:
    """Open a shell on a task's host, in its folder and environment."""
    from tfherd._cli.shell import open_shell  # here, so that the other commands start sooner

    if task.startswith("-"):  # no task was named, and this is the first of Ansible's options
        task, for_ansible = "", [task, *(for_ansible or [])]
    open_shell(Given(job, inventory, settings, for_ansible, verbosity), task, command)


@app.command()
def fetch(
    job: JobOrName,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    events_only: Annotated[bool, typer.Option("--events-only", help="Only what TensorBoard reads.")] = False,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Continue until the run ends.")] = False,
    verbosity: Verbosity = 0,
    everything: Annotated[
        bool, typer.Option("--all", help="Also fetch files outside model_dir, to runs/NAME/hosts/HOST/.")
    ] = False,
) -> None:
    """Copy the results to this machine, during the run or after it."""
    given = Given(job, inventory, settings, for_ansible, verbosity)
    play("fetch", given, events_only=events_only, follow=follow, all=everything)


@app.command()
def tensorboard(
    job: JobOrName,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    port: Annotated[int | None, typer.Option(help="The default is the first free one from 6006.")] = None,
    verbosity: Verbosity = 0,
    as_json: AsJson = False,
) -> None:
    """Serve TensorBoard on this machine, and keep fetching the run's events."""
    from tfherd._cli.tensorboard import show  # here, so that the other commands start sooner

    show(Given(job, inventory, settings, for_ansible, verbosity), port, as_json)


@app.command()
def evaluate(
    job: JobOrName,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    checkpoint: Checkpoint = "",
    split: Annotated[str, typer.Option(metavar="NAME", help="test (the default), val or train.")] = "",
    as_json: AsJson = False,
    verbosity: Verbosity = 0,
    examples: Annotated[
        str, typer.Option(metavar="FILE", help="For your own .h5 file: an .npz file of inputs and labels.")
    ] = "",
) -> None:
    """Score the model on the test set."""
    given = Given(job, inventory, settings, for_ansible, verbosity)
    play("evaluate", given, checkpoint=checkpoint, split=split, examples=examples, json=as_json)


@app.command()
def predict(
    job: JobOrName,
    words: Annotated[list[str], typer.Argument(metavar="FILE...", help="Files, or folders of them.")],
    inventory: Inventory = None,
    settings: Settings = None,
    checkpoint: Checkpoint = "",
    as_json: AsJson = False,
    verbosity: Verbosity = 0,
) -> None:
    """Try the model on new pictures, texts or arrays."""
    files, for_ansible = _parted(words)
    given = Given(job, inventory, settings, for_ansible, verbosity)
    play("predict", given, files=files, checkpoint=checkpoint, json=as_json)


@app.command()
def export(
    job: JobOrName,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    formats: Annotated[
        list[str] | None,
        typer.Option(
            "--format",
            metavar="F",
            help="pb (the default), saved_model, onnx, tflite, tflite-int8, tflite-int8-io, tflite-uint8-io.",
        ),
    ] = None,
    checkpoint: Checkpoint = "",
    inputs: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="Your script's input tensors, and switches, as in x,keep_prob=1."),
    ] = None,
    outputs: Annotated[
        list[str] | None, typer.Option(metavar="NAMES", help="Your script's output tensors.")
    ] = None,
    examples: Annotated[
        str, typer.Option(metavar="FILE", help="Real inputs for your own model, as .npy or .npz.")
    ] = "",
    samples: Annotated[int, typer.Option(min=1, help="Examples to calibrate on, and to compare on.")] = 200,
    tolerance: Annotated[
        float, typer.Option(min=0, max=1, help="How much accuracy or mAP int8 may lose.")
    ] = 0.05,
    as_json: AsJson = False,
    verbosity: Verbosity = 0,
    decode: Annotated[
        bool, typer.Option("--decode", help="Let a detector's TFLite files give finished boxes.")
    ] = False,
) -> None:
    """Write the model for other tools, and check each file against the checkpoint."""
    play(
        "export",
        Given(job, inventory, settings, for_ansible, verbosity),
        format=formats or ["pb"],
        checkpoint=checkpoint,
        inputs=inputs or [],
        outputs=outputs or [],
        examples=examples,
        samples=samples,
        tolerance=tolerance,
        decode=decode,
        json=as_json,
    )


@app.command()
def stop(
    job: JobOrName,
    for_ansible: ForAnsible = None,
    inventory: Inventory = None,
    settings: Settings = None,
    verbosity: Verbosity = 0,
) -> None:
    """End the run. The built-in trainer saves first."""
    play("stop", Given(job, inventory, settings, for_ansible, verbosity))


@app.command()
def clean(
    job: JobOrName,
    for_ansible: Annotated[
        list[str] | None,
        typer.Argument(metavar="MORE", help="More job files or names.", autocompletion=completion.runs),
    ] = None,
    inventory: Inventory = None,
    settings: Settings = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it is running, or its results were not fetched.")
    ] = False,
    runtimes: Annotated[
        bool, typer.Option("--runtimes", help="Also remove the runtimes that no other run uses.")
    ] = False,
    verbosity: Verbosity = 0,
) -> None:
    """Remove runs from the hosts. The results on this machine stay."""
    words, options = _parted([str(job), *(for_ansible or [])])
    each = [Given(Path(one), inventory, settings, options, verbosity) for one in dict.fromkeys(words)]
    commands.clean(each, force=force, runtimes=runtimes)


@app.command()
def build(
    job: JobFile,
    settings: Settings = None,
    cuda: Annotated[bool, typer.Option("--cuda", help="Also build CUDA, for hosts with GPUs.")] = False,
    verbosity: Annotated[int, typer.Option("--verbose", "-v", count=True, hidden=True)] = 0,
    for_export: Annotated[
        bool, typer.Option("--export", help="Also build what export needs for ONNX and --decode.")
    ] = False,
) -> None:
    """Fill the cache, so that deploying needs no internet."""
    commands.build(job, settings or [], cuda, for_export)


@app.command(
    add_help_option=False, context_settings={"ignore_unknown_options": True, "allow_interspersed_args": False}
)
def python(arguments: Annotated[list[str] | None, typer.Argument()] = None) -> None:
    """Run the runtime's Python on this machine, with the trainer."""
    commands.python(arguments or [])


def _parted(words: list[str]) -> tuple[list[str], list[str]]:
    """The command's own, and Ansible's options, which follow."""
    own = list(takewhile(lambda word: not word.startswith("-"), words))
    return own, words[len(own) :]


def main() -> None:
    app(prog_name="tfherd")
