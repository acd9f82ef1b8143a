"""Which metric decides, and the runs in its order."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from tfherd._base.errors import UserError, suggest
from tfherd._comparing import settings
from tfherd._comparing.runs import Goal, Run

# Words in a metric's name that tell its direction, in the order of choice.
_HIGHER = ("accuracy", "acc", "map", "top1", "f1", "auc", "iou", "miou", "dice", "bleu", "score", "reward")
_LOWER = ("loss", "error", "err", "mse", "rmse", "mae", "perplexity", "ppl", "wer", "xent", "entropy", "cost")
_VALIDATION = ("val", "valid", "validation", "eval", "test")


@dataclass(frozen=True)
class Comparison:
    runs: list[Run]  # best first
    goal: Goal | None
    keys: list[str]  # of the settings that differ

    @property
    def best(self) -> Run | None:
        first = self.runs[0]
        return first if self.score(first) is not None and first.state != "failed" else None

    @property
    def metrics(self) -> list[str]:
        """All that any run has, the most telling first."""
        names = {name for run in self.runs for name in run.metrics}
        deciding = [self.goal.metric] if self.goal else []
        return [*deciding, *sorted(names - {*deciding}, key=_by_preference)]

    def score(self, run: Run) -> float | None:
        return run.metrics.get(self.goal.metric) if self.goal else None


def compare(runs: Sequence[Run], asked: Goal | None = None) -> Comparison:
    known = {name for run in runs for name in run.metrics}
    if asked and asked.metric not in known:
        cure = suggest(asked.metric, known) if known else "They have reported none yet."
        raise UserError(f"--{asked.direction}: none of these runs has the metric {asked.metric}. {cure}")
    goal = asked or _goal(runs)
    as_its_sweep = {(run.sweep, run.goal) for run in runs} == {(runs[0].sweep, goal)}

    def rank(run: Run) -> tuple[object, ...]:
        score = run.metrics.get(goal.metric) if goal else None
        signed = (score or 0) * (-1 if goal and goal.direction == "maximize" else 1)
        is_chosen = as_its_sweep and run.is_best_of_sweep
        return (
            not is_chosen,
            score is None,
            run.state == "failed",
            run.state == "pruned",
            signed,
            _natural(run),
        )

    return Comparison(sorted(runs, key=rank), goal, settings.differing([run.settings for run in runs]))


def direction_of(metric: str) -> str | None:
    words = _words(metric)
    return "minimize" if words & {*_LOWER} else "maximize" if words & {*_HIGHER} else None


def _natural(run: Run) -> str:
    """So that lr-9 comes before lr-10."""
    return re.sub(r"[0-9]+", lambda digits: digits[0].zfill(20), run.name)


def _goal(runs: Sequence[Run]) -> Goal | None:
    """The sweeps' own, else one whose name tells its direction. What most of the runs have comes first."""
    counted = [run for run in runs if run.metrics and run.state != "failed"] or runs
    have = Counter(name for run in counted for name in run.metrics)
    of_sweeps = list(dict.fromkeys(run.goal for run in runs if run.goal))
    by_name = [Goal(name, way) for name in sorted(have, key=_by_preference) if (way := direction_of(name))]
    return min([*of_sweeps, *by_name], key=lambda goal: 2 * have[goal.metric] <= len(counted), default=None)


def _by_preference(metric: str) -> tuple[bool, bool, int, int, str]:
    words = _words(metric)
    place = min((place for place, word in enumerate((*_HIGHER, *_LOWER)) if word in words), default=-1)
    return place < 0, not words & {*_VALIDATION}, place, len(words), metric


def _words(metric: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", metric.lower()))
