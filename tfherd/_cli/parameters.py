"""The arguments and options that several commands take."""

from pathlib import Path
from typing import Annotated

import typer

from tfherd._cli import completion

JobFile = Annotated[
    Path, typer.Argument(metavar="JOB", help="The job file.", autocompletion=completion.job_files)
]
JobOrName = Annotated[
    Path,
    typer.Argument(
        metavar="JOB|NAME", help="The job file, or the run's name.", autocompletion=completion.runs
    ),
]
Inventory = Annotated[
    Path | None, typer.Option("--inventory", "-i", help="An Ansible inventory. The default is this machine.")
]
Settings = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a job key, as in args.lr=0.1.")
]
Verbosity = Annotated[int, typer.Option("--verbose", "-v", count=True, help="Show Ansible's own output.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Checkpoint = Annotated[
    str,
    typer.Option(
        metavar="PATH", help="best (the default), latest, or a checkpoint, run folder or .h5 file here."
    ),
]
ForAnsible = Annotated[list[str] | None, typer.Argument(metavar="[-- ANSIBLE_OPTIONS]", hidden=True)]
