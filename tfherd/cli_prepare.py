"""The `tfherd prepare` commands. They import their work late, so that the other commands start sooner."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from tfherd.commands import showing
from tfherd.data.splits import Shares

app = typer.Typer(help="Turn raw data into a data folder.", no_args_is_help=True, rich_markup_mode=None)

Source = Annotated[Path, typer.Argument(metavar="SOURCE")]
Out = Annotated[Path, typer.Argument(metavar="OUT", help="The data folder to write.")]
Val = Annotated[float, typer.Option(metavar="SHARE", help="Of each class, if the source has no val.")]
Test = Annotated[float, typer.Option(metavar="SHARE", help="Of each class, if it has no val and no test.")]
Seed = Annotated[int, typer.Option(help="Sets the split and the order.")]


@app.command()
def images(
    source: Source,
    out: Out,
    size: Annotated[int, typer.Option(min=1, max=4096, help="The side of the square pictures.")] = 227,
    root: Annotated[Path | None, typer.Option(help="The folder that a list's paths begin in.")] = None,
    val: Val = Shares.val,
    test: Test = Shares.test,
    seed: Seed = Shares.seed,
) -> None:
    """From class folders, train/val/test folders of them, a Caffe list, or a folder with train.txt."""
    from tfherd.data.images import prepare

    with _preparing():
        prepare(
            source.expanduser(), out.expanduser(), size, Shares(val, test, seed), root and root.expanduser()
        )


@app.command()
def idx(
    source: Source, out: Out, val: Val = Shares.val, test: Test = Shares.test, seed: Seed = Shares.seed
) -> None:
    """From a folder of files in the format of MNIST."""
    from tfherd.data.idx import prepare

    with _preparing():
        prepare(source.expanduser(), out.expanduser(), Shares(val, test, seed))


@contextmanager
def _preparing() -> Iterator[None]:
    signal.signal(
        signal.SIGTERM, lambda number, _: sys.exit(128 + number)
    )  # so that the half-made folder goes
    with showing():
        yield
