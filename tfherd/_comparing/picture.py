"""The runs' curves in one picture: the leading ones in colour, over all the others in grey."""

import io
import logging
import math
import statistics
import warnings
from typing import TYPE_CHECKING, Any

from tfherd._base.wording import counted, printable
from tfherd._comparing.ranking import Comparison, direction_of
from tfherd._comparing.runs import Run
from tfherd._comparing.tables import cell
from tfherd._report.status import table

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Pen = dict[str, Any]  # properties of a line

FORMATS = ("png", "svg", "pdf")
# Okabe and Ito's, which the colour-blind can tell apart
_COLOURS = ("#d55e00", "#0072b2", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_GREY = "#8c8c8c"
_CUT_SHORT = ("pruned", "failed")
_FAR_FROM_OTHERS, _FAR_FROM_START = 1000, 3  # factors, beyond which a curve has diverged
_LOG_FROM = 20  # times from the least loss to the greatest
_MOST_POINTS = 150  # a longer curve is averaged down to these, which calms its noise too
_LEADING_OF_MANY = 5
_LONGEST_LABEL = 125
_INCHES_WIDE, _INCHES_OF_CHART, _INCHES_OF_LINE = 11, 4.4, 0.23
_STYLE = {
    "text.parse_math": False,  # a $ in a name is a dollar
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.titlelocation": "left",
    "grid.color": "#ececec",
    "font.size": 10,
    "savefig.dpi": 130,
}


def charted(comparison: Comparison) -> list[str]:
    """The deciding metric and a loss beside it, as far as there are curves."""
    have = {name for run in comparison.runs for name in run.curves}
    names = [name for name in dict.fromkeys([*comparison.metrics, *sorted(have)]) if name in have]
    losses = [name for name in names[1:] if direction_of(name) == "minimize"]
    return names[:1] + (["loss"] if "loss" in losses else losses or names[1:])[:1]


def draw(comparison: Comparison, form: str) -> bytes:
    logging.getLogger("matplotlib").setLevel(logging.ERROR)  # it tells of its font cache
    from matplotlib import style  # here, since it takes half a second

    content = io.BytesIO()
    with style.context(["default", _STYLE]), warnings.catch_warnings(action="ignore"):  # of missing glyphs
        figure(comparison).savefig(content, format=form)
    return content.getvalue()


def figure(comparison: Comparison) -> "Figure":
    from matplotlib.figure import Figure
    from matplotlib.lines import Line2D

    names = charted(comparison)
    drawn = [run for run in comparison.runs if run.curves.keys() & names]
    in_colour = len(drawn) if len(drawn) <= len(_COLOURS) else _LEADING_OF_MANY
    leading, others = drawn[:in_colour], drawn[in_colour:]
    grey: Pen = {
        "color": _GREY,
        "linewidth": 0.8,
        "alpha": min(0.6, max(0.2, 3 / math.sqrt(len(others) or 1))),
    }
    pens: list[Pen] = [
        {"color": colour, "linewidth": 3 if run is comparison.best else 1.4, "zorder": 20 - place}
        for place, (run, colour) in enumerate(zip(leading, _COLOURS, strict=False))
    ]
    legend = list(zip(_labels(comparison, leading), pens, strict=True))
    legend += [(counted(len(others), "other run"), grey | {"alpha": 0.6})] if others else []
    if any(run.state in _CUT_SHORT for run in drawn):
        legend.append(("pruned or failed", {"color": _GREY, "linestyle": "", "marker": "x"}))
    made = Figure((_INCHES_WIDE, _INCHES_OF_CHART + _INCHES_OF_LINE * len(legend)), layout="constrained")
    for axes, name in zip(made.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        for run, pen in zip(drawn, [*pens, *[grey] * len(others)], strict=True):
            _plot(axes, run, name, pen)
        _scale(axes, name, drawn)
        goal = comparison.goal
        better = "higher" if goal and goal.direction == "maximize" else "lower"
        axes.set_title(
            printable(name)[:50] + (f" ({better} is better)" if goal and goal.metric == name else "")
        )
    handles = [Line2D([], [], **pen) for _, pen in legend]
    labels = [label for label, _ in legend]
    font = {"family": "monospace", "size": 9}
    box = made.legend(handles, labels, loc="outside lower left", frameon=False, prop=font)
    if leading[0] is comparison.best:
        box.get_texts()[0].set_fontweight("bold")
    return made


def _plot(axes: "Axes", run: Run, name: str, pen: Pen) -> None:
    if name not in run.curves:
        return
    points = run.curves[name].points
    many = math.ceil(len(points) / _MOST_POINTS)
    groups = [points[at : at + many] for at in range(0, len(points), many)]
    marker = "x" if run.state in _CUT_SHORT else "o"
    size = 3 + 1.3 * pen["linewidth"] if marker == "x" or "zorder" in pen or len(points) == 1 else 0
    steps = [group[-1].step for group in groups]
    values = [sum(point.value / len(group) for point in group) for group in groups]
    axes.plot(steps, values, marker=marker, markevery=[-1], markersize=size, **pen)


def _scale(axes: "Axes", name: str, drawn: list[Run]) -> None:
    """A run that has diverged leaves the picture, so that it does not flatten the others."""
    from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

    everything = [[point.value for point in run.curves[name].points] for run in drawn if name in run.curves]
    largest = [max(map(abs, values)) for values in everything]
    reach = _FAR_FROM_OTHERS * max(largest[0], statistics.median_low(largest)) or math.inf
    if direction_of(name) == "minimize":
        starts = [abs(values[0]) for values in everything if abs(values[0]) <= reach]
        reach = min(reach, _FAR_FROM_START * max(largest[0], *starts)) or reach
    within = [value for values in everything for value in values if abs(value) <= reach]
    low, high = min(within), max(within)
    is_log = direction_of(name) == "minimize" and 0 < low < high / _LOG_FROM
    if is_log:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 1000 * low else (1,)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())
    if max(largest) > reach and low < high:
        margin = (high - low) / 20
        axes.set_ylim(*((low / 1.2, high * 1.2) if is_log else (low - margin, high + margin)))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda step, _: f"{step:,.0f}"))
    axes.set_xlabel("step")


def _labels(comparison: Comparison, runs: list[Run]) -> list[str]:
    """In columns: name, score and settings."""

    def words(run: Run) -> list[str]:
        values = run.settings.values
        return [
            printable(run.name if len(run.name) <= 50 else f"...{run.name[-47:]}"),
            cell(comparison.score(run)) if comparison.goal else "",
            "best" if run is comparison.best else "",
            *(
                f"{printable(key).removeprefix('args.')}={cell(values[key])[:30]}" if key in values else ""
                for key in comparison.keys
            ),
        ]

    header, *rows = map(words, runs)
    lines = table(header, rows).split("\n")
    return [line if len(line) <= _LONGEST_LABEL else f"{line[: _LONGEST_LABEL - 3]}..." for line in lines]
