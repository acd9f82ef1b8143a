"""The `tfherd prepare` commands. They import their work late, so that the other commands start sooner."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Literal

import typer

from tfherd._base import events
from tfherd._cli.commands import showing
from tfherd._data.splits import Shares
from tfherd._data.text_tables import Reading
from tfherd._data.tokens import Tokens, Unit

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
    from tfherd._data.images import prepare

    with _preparing():
        prepare(
            source.expanduser(), out.expanduser(), size, Shares(val, test, seed), root and root.expanduser()
        )


@app.command()
def idx(
    source: Source, out: Out, val: Val = Shares.val, test: Test = Shares.test, seed: Seed = Shares.seed
) -> None:
    """From a folder of files in the format of MNIST."""
    from tfherd._data.idx import prepare

    with _preparing():
        prepare(source.expanduser(), out.expanduser(), Shares(val, test, seed))


@app.command()
def text(
    source: Source,
    out: Out,
    text_columns: Annotated[
        list[str] | None, typer.Option("--text", metavar="COLUMN", help="In the header; may be repeated.")
    ] = None,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="In the header.")] = "",
    by: Annotated[Unit, typer.Option(case_sensitive=False, help="What a token is.")] = Unit.WORD,
    encoding: Annotated[str, typer.Option(help="As in latin-1, gb18030 or utf-16.")] = Reading.encoding,
    vocabulary: Annotated[Path | None, typer.Option(help="Your own, with a token on each line.")] = None,
    min_count: Annotated[int, typer.Option(min=1, help="Of a token in the vocabulary.")] = Tokens.min_count,
    max_vocabulary: Annotated[int, typer.Option(min=1, help="The most tokens in it.")] = Tokens.most,
    val: Val = Shares.val,
    test: Test = Shares.test,
    seed: Seed = Shares.seed,
) -> None:
    """From a CSV or TSV file, a folder with train.csv, or a folder with a text file for each class."""
    from tfherd._data.text import prepare

    with _preparing():
        prepare(
            source.expanduser(),
            out.expanduser(),
            Shares(val, test, seed),
            Reading(tuple(text_columns or ()), label, encoding),
            Tokens(by, vocabulary and vocabulary.expanduser(), min_count, max_vocabulary),
        )


@app.command()
def voc(
    source: Source,
    out: Out,
    annotations: Annotated[
        Path | None, typer.Option(help="The XML files, if SOURCE has only pictures.")
    ] = None,
    size: Annotated[int, typer.Option(min=32, max=4096, help="The side of the square pictures.")] = 300,
    val: Val = Shares.val,
    test: Test = Shares.test,
    seed: Seed = Shares.seed,
) -> None:
    """From a PASCAL VOC tree, or pictures with an XML file each."""
    from tfherd._data.voc import prepare

    with _preparing():
        shares = Shares(val, test, seed)
        prepare(source.expanduser(), out.expanduser(), size, shares, annotations and annotations.expanduser())


def sample(
    name: Annotated[Literal["shapes", "reviews"], typer.Argument(metavar="shapes|reviews")],
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A new folder.")],
) -> None:
    """Write the raw files of a generated sample, to try `prepare` and `predict` on."""
    from tfherd._data import reviews, shapes

    with showing():
        out.expanduser().mkdir(parents=True)
        {"shapes": shapes.write, "reviews": reviews.write}[name](out.expanduser())
        events.say("Wrote", f"{out}/")


@contextmanager
def _preparing() -> Iterator[None]:
    # So that the half-made folder goes.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with showing():
        yield
