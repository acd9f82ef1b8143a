"""Two things measured in turn, and their ratio against a target."""

import statistics
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont


@dataclass(frozen=True)
class Row:
    work: str
    unit: str
    target: float  # of ours to theirs: at least for a speed, and otherwise at most
    ours: list[float]
    theirs: list[float]

    @property
    def ratio(self) -> float:
        return statistics.median(self.ours) / statistics.median(self.theirs)

    @property
    def is_a_speed(self) -> bool:
        return self.unit.endswith("/s")

    @property
    def bound(self) -> str:
        return f"at {'least' if self.is_a_speed else 'most'} {self.target:g}"

    @property
    def holds(self) -> bool:
        return self.ratio >= self.target if self.is_a_speed else self.ratio <= self.target

    def __str__(self) -> str:
        ours, theirs = (
            f"{statistics.median(each):.4g} {self.unit}"
            + f" ({min(each):.4g} to {max(each):.4g})" * (len(each) > 1)
            for each in (self.ours, self.theirs)
        )
        verdict = f"{self.ratio:.2f}" if self.holds else f"**{self.ratio:.2f}, a miss**"
        return f"| {self.work} | {ours} | {theirs} | {verdict} | {self.bound} |"


def in_turn(
    work: str, unit: str, target: float, rounds: int, ours: Callable[[], float], theirs: Callable[[], float]
) -> Row:
    row = Row(work, unit, target, [], [])
    for number in range(rounds):
        for measure, found in [(ours, row.ours), (theirs, row.theirs)][:: -1 if number % 2 else 1]:
            found.append(measure())
    print(row, file=sys.stderr, flush=True)
    return row


def plot(rows: list[Row], path: Path) -> None:
    """A bar for each ratio, with a mark at its target."""
    left, height, font = 480, 34, ImageFont.load_default(15)
    scale = 330 / max(max(row.ratio, row.target) for row in rows)
    picture = Image.new("RGB", (1020, height * len(rows) + 50), "white")
    draw = ImageDraw.Draw(picture)
    draw.text((left, 10), "Ratio to the comparison; the black mark is the target", "black", font)
    for number, row in enumerate(rows):
        top, end, mark = 42 + height * number, left + row.ratio * scale, left + row.target * scale
        draw.text((left - 12, top + 10), row.work.replace("`", ""), "black", font, anchor="rm")
        draw.rectangle((left, top, end, top + 20), "#4c9a6a" if row.holds else "#d1603d")
        draw.line((mark, top - 4, mark, top + 24), "black", 2)
        what = "speed" if row.is_a_speed else "time" if row.unit == "s" else "cost"
        draw.text(
            (max(end, mark) + 10, top + 10),
            f"{row.ratio:.2f}x {what}, {row.bound}",
            "black",
            font,
            anchor="lm",
        )
    picture.save(path)
