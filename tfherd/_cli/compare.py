"""`tfherd compare`: fetched runs side by side."""

from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tfherd._base import events
from tfherd._base.errors import UserError
from tfherd._base.paths import shown
from tfherd._base.wording import printable
from tfherd._cli import completion
from tfherd._cli.commands import showing
from tfherd._cli.parameters import AsJson, Settings

if TYPE_CHECKING:
    from tfherd._comparing.ranking import Comparison

_PICTURE = "compare.png"


def compare(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME...]",
            help="Runs, sweeps, job files or run folders. The default is all.",
            autocompletion=completion.runs,
        ),
    ] = None,
    maximize: Annotated[
        str,
        typer.Option(metavar="METRIC", help="The best run is the one with the highest value of this metric."),
    ] = "",
    minimize: Annotated[
        str,
        typer.Option(metavar="METRIC", help="The best run is the one with the lowest value of this metric."),
    ] = "",
    picture: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the curves there, as .png, .svg or .pdf.")
    ] = None,
    no_picture: Annotated[bool, typer.Option("--no-picture", help="Draw nothing.")] = False,
    as_json: AsJson = False,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV, with every metric.")] = False,
    settings: Settings = None,
    # Taken, so that the options of the other commands do no harm
    inventory: Annotated[Path | None, typer.Option("--inventory", "-i", hidden=True)] = None,
    verbosity: Annotated[int, typer.Option("--verbose", "-v", count=True, hidden=True)] = 0,
) -> None:
    """Show fetched runs, or a sweep's trials, best first, and draw their curves. It contacts no host."""
    from tfherd._comparing import ranking, runs, tables  # here, so that the other commands start sooner

    with showing(has_result=True):
        for pair, both in {
            "--json and --csv": as_json and as_csv,
            "--maximize and --minimize": maximize and minimize,
            "--picture and --no-picture": picture and no_picture,
        }.items():
            if both:
                raise UserError(f"{pair} are both given. Keep one.")
        names = list(
            takewhile(lambda word: not word.startswith("-"), words or [])
        )  # Ansible's options follow
        asked = runs.Goal(maximize or minimize, "maximize" if maximize else "minimize")
        found = runs.named(names, Path.cwd() / "runs", settings or [])
        comparison = ranking.compare(found, asked if asked.metric else None)
        drawn = None if no_picture else _draw(comparison, picture and picture.expanduser())
        if as_json:
            events.output(tables.as_json(comparison, drawn))
        else:
            events.output(tables.as_csv(comparison) if as_csv else tables.as_text(comparison))
        if found[1:] and not comparison.keys:
            events.say("Settings", "None differs. The values of env are not recorded, unless they are swept")
        events.say("Best", printable(_verdict(comparison)))
        if drawn:
            events.say("Curves", printable(drawn))


def _verdict(comparison: "Comparison") -> str:
    if comparison.best:
        return f"{comparison.best.name}, by {comparison.goal}"
    if comparison.goal:
        return f"None so far, by {comparison.goal}"
    if comparison.metrics:
        return "Say which metric decides, with --maximize METRIC or --minimize METRIC"
    return "None, since no run has reported a metric in event files or metrics.jsonl"


def _draw(comparison: "Comparison", chosen: Path | None) -> str | None:
    """Not to the present folder: that may be a job's code, which the picture would change."""
    from tfherd._comparing import picture

    form = (chosen or Path(_PICTURE)).suffix.lower().lstrip(".")
    if form not in picture.FORMATS:
        raise UserError(f"--picture {chosen}: name a file that ends in .png, .svg or .pdf.")
    if not picture.charted(comparison):
        if chosen or comparison.metrics:
            events.warn("No curves are drawn: these runs have no event files or metrics.jsonl here.")
        return None
    sweeps = {run.sweep for run in comparison.runs}
    home = (len(sweeps) == 1 and sweeps.pop()) or next(run.folder for run in comparison.runs if run.folder)
    path = chosen or home / _PICTURE
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture.draw(comparison, form))
    except OSError as error:
        if chosen:
            raise UserError(f"--picture {chosen}: {error.strerror}. Name another file.") from None
        events.warn(f"No curves are drawn. {shown(path)}: {error.strerror}. Name a file with --picture.")
        return None
    return shown(path)
