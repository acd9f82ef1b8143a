"""A comparison as a table for the terminal, as CSV and as JSON."""

import csv
import io
import json
import re

from tfherd._base.wording import printable
from tfherd._comparing.ranking import Comparison, direction_of
from tfherd._report.status import table

_MOST_METRICS_SHOWN = 3
_WIDEST_CELL = 40
_NUMBER = re.compile(r"-[0-9]*\.?[0-9]+([eE][+-]?[0-9]+)?")
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20])""")


def as_text(comparison: Comparison) -> str:
    telling = [name for at, name in enumerate(comparison.metrics) if not at or direction_of(name)]
    metrics = (telling if comparison.goal else comparison.metrics)[:_MOST_METRICS_SHOWN]
    columns = [_column(comparison, key) for key in comparison.keys]
    rows = [
        [
            printable(run.name),
            printable(run.state),
            f"{run.step:,}",
            *(cell(run.metrics.get(name)) for name in metrics),
            *(column[place] for column in columns),
        ]
        for place, run in enumerate(comparison.runs)
    ]
    return table([printable(name) for name in ("RUN", "STATE", "STEP", *metrics, *comparison.keys)], rows)


def as_csv(comparison: Comparison) -> str:
    before = ["name", "state", "step", *comparison.keys]
    metrics = comparison.metrics
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_for_a_sheet, [*before, *(f"metrics.{m}" if m in before else m for m in metrics)]))
    for run in comparison.runs:
        values = [*map(run.settings.values.get, comparison.keys), *map(run.metrics.get, metrics)]
        writer.writerow(map(_for_a_sheet, [run.name, run.state, run.step, *values]))
    return text.getvalue().removesuffix("\n")


def as_json(comparison: Comparison, picture: str | None) -> str:
    best, goal = comparison.best, comparison.goal
    runs = [
        {
            "name": run.name,
            "state": run.state,
            "step": run.step,
            "score": comparison.score(run),
            "settings": {key: run.settings.values.get(key) for key in comparison.keys},
            "metrics": {name: value for name, value in run.metrics.items() if value is not None},
        }
        for run in comparison.runs
    ]
    ranked_by = {"metric": goal and goal.metric, "direction": goal and goal.direction}
    whole = {"format": 1, "best": best and best.name, **ranked_by, "picture": picture, "runs": runs}
    return json.dumps(whole, indent=2)


def cell(value: object, digits: int = 4) -> str:
    if isinstance(value, float):
        return f"{value:.0f}" if 10**digits <= abs(value) < 1e9 else f"{value:.{digits}g}"
    return "-" if value is None else printable(value if isinstance(value, str) else json.dumps(value))


def _column(comparison: Comparison, key: str) -> list[str]:
    """Values are rounded and cut only as far as they can still be told apart."""
    values = [run.settings.values.get(key) for run in comparison.runs]
    whole = [cell(value, 15) for value in values]
    short = [
        text if len(text) <= _WIDEST_CELL else f"{text[: _WIDEST_CELL - 3]}..." for text in map(cell, values)
    ]
    return short if len(set(short)) == len(set(whole)) else whole


def _for_a_sheet(value: object) -> str:
    """A ' keeps a spreadsheet from taking text for a formula, also one that splits lines at semicolons."""
    if not isinstance(value, str):
        return "" if value is None else json.dumps(value)
    return value if _NUMBER.fullmatch(value) else _FORMULA.sub(r"\1'", printable(value))
