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
from tfherd._data.orientation import Exif
from tfherd._data.splits import Shares
from tfherd._data.text_tables import Reading
from tfherd._data.tokens import Tokens, Unit

app = typer.Typer(help="Turn raw data into a data folder.", no_args_is_help=True, rich_markup_mode=None)

Source = Annotated[Path, typer.Argument(metavar="SOURCE")]
Out = Annotated[Path, typer.Argument(metavar="OUT", help="The data folder to write.")]
Val = Annotated[
    float, typer.Option(metavar="SHARE", help="The share to validate on, if the source has no val.")
]
Test = Annotated[
    float, typer.Option(metavar="SHARE", help="The share to test on, if it has no val and no test.")
]
Seed = Annotated[int, typer.Option(help="Sets the split and the order.")]
_Labels = Annotated[Path | None, typer.Option(help="Where the label files are, if not in SOURCE.")]
_Size = Annotated[int, typer.Option(min=32, max=4096, help="The side of the square pictures.")]
_Encoding = Annotated[str, typer.Option(help="The label files' encoding, if it is not UTF-8.")]
_Exif = Annotated[
    Exif,
    typer.Option(
        case_sensitive=False, help="What the labelling tool did with EXIF turns: apply, ignore or auto."
    ),
]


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
        list[str] | None, typer.Option("--text", metavar="COLUMN", help="The text's column; may be repeated.")
    ] = None,
    label: Annotated[str, typer.Option(metavar="COLUMN", help="The label's column.")] = "",
    by: Annotated[
        Unit, typer.Option(case_sensitive=False, help="What a token is: word or character.")
    ] = Unit.WORD,
    encoding: Annotated[str, typer.Option(help="The files' encoding, such as gb18030.")] = Reading.encoding,
    vocabulary: Annotated[
        Path | None, typer.Option(help="Your own vocabulary, with a token on each line.")
    ] = None,
    min_count: Annotated[
        int, typer.Option(min=1, help="How often a token must occur to get an id.")
    ] = Tokens.min_count,
    max_vocabulary: Annotated[
        int, typer.Option(min=1, help="The most tokens in the vocabulary.")
    ] = Tokens.most,
    val: Val = Shares.val,
    test: Test = Shares.test,
    seed: Seed = Shares.seed,
    more_words: Annotated[
        Path | None, typer.Option(help="Words to add to the vocabulary, for use with pretrained vectors.")
    ] = None,
) -> None:
    """From a CSV or TSV file, a folder with train.csv, or a folder with a text file for each class."""
    from tfherd._data.text import prepare

    with _preparing():
        prepare(
            source.expanduser(),
            out.expanduser(),
            Shares(val, test, seed),
            Reading(tuple(text_columns or ()), label, encoding),
            Tokens(
                by,
                vocabulary and vocabulary.expanduser(),
                min_count,
                max_vocabulary,
                more_words and more_words.expanduser(),
            ),
        )


@app.command()
def voc(
    source: Source,
    out: Out,
    annotations: _Labels = None,
    size: _Size = 300,
    val: Val = Shares.val,
    test: Test = Shares.test,
    seed: Seed = Shares.seed,
    encoding: _Encoding = "",
    exif: _Exif = Exif.AUTO,
) -> None:
    """Boxes, from a PASCAL VOC tree, or pictures with an XML file each."""
    from tfherd._data.voc import prepare

    with _preparing():
        shares, labels = Shares(val, test, seed), annotations and annotations.expanduser()
        prepare(source.expanduser(), out.expanduser(), size, shares, labels, True, encoding, exif)


@app.command("coco", help="Boxes, from a folder with pictures and COCO's JSON files.")
@app.command("yolo", help="Boxes, from pictures with a .txt file each, and data.yaml or classes.txt.")
def _boxes(
    context: typer.Context,
    source: Source,
    out: Out,
    annotations: _Labels = None,
    size: _Size = 300,
    val: Val = Shares.val,
    test: Test = Shares.test,
    seed: Seed = Shares.seed,
    encoding: _Encoding = "",
    exif: _Exif = Exif.AUTO,
) -> None:
    from tfherd._data import box_set, coco, yolo

    with _preparing():
        settings = box_set.Settings(size, Shares(val, test, seed), exif)
        prepare = coco.prepare if context.info_name == "coco" else yolo.prepare
        prepare(
            source.expanduser(),
            out.expanduser(),
            settings,
            annotations and annotations.expanduser(),
            encoding,
        )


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
