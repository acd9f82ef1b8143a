"""A sweep's trials. Optuna draws and prunes them, and its journal is all the state that there is."""

import statistics
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import optuna
from optuna.trial import FrozenTrial, TrialState

from _tfherd_shared.records import Document, SweepRecord, Trial, trial_name
from launcher._sweep import journal
from launcher._sweep.curve import Curve
from launcher._sweep.space import Point, Space

JOURNAL = "optuna.jsonl"

_FORMAT = 1
_STUDY = "sweep"
_FIRST_TRIALS = 4  # if all of them fail, so does the sweep
_RANDOM_TRIALS = (4, 10)  # before TPE takes over: a third of all, within these bounds
_ASKS_FOR_A_NEW_POINT = 3
_TRIALS_BEFORE_PRUNING = 2
_WARM_UP_SCORES, _WARM_UP_SHARE = 2, 0.2
_MOST_NAMES_TOLD = 12
_WITH_A_RESULT = ("succeeded", "pruned")
# TPE passes over what Optuna calls failed, and would keep trying settings that diverge.
_ENDS = {"succeeded": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.PRUNED}

optuna.logging.set_verbosity(optuna.logging.ERROR)


@dataclass
class _Entry:
    trial: Trial
    texts: dict[str, str]
    length: int = 0  # of its curve
    id: int = field(default=-1, init=False)  # in the journal

    def stored(self) -> Document:
        return {"trial": self.trial, "texts": self.texts, "length": self.length}


class Search:
    """Not for two threads at once. Whatever writes may raise OSError."""

    def __init__(
        self,
        folder: Path,
        name: str,
        sweep: Document,
        first_number: int,
        built_in: bool,
        takes_over: bool = False,
    ) -> None:
        """It `takes_over` from a keeper of the same launch, whose failed trials then still count."""
        self._name, self._built_in, self._stops_early = name, built_in, sweep.get("early_stopping")
        self._maximizes = bool(sweep.get("maximize"))
        self._direction: Literal["maximize", "minimize"] = "maximize" if self._maximizes else "minimize"
        self._metric: str = sweep[self._direction]
        self._space = Space(sweep["over"])
        self._most: int | None = sweep.get("trials")
        self._is_grid = not self._most or self._most >= self._space.size
        self._distributions = {} if self._is_grid else self._space.distributions
        self._next_number = max(1, first_number)
        self._entries: dict[int, _Entry] = {}  # by number
        self._curves: dict[int, Curve] = {}
        self._taken: set[Point] = set()
        self.trials: list[Trial] = []

        self._rewrite(folder / JOURNAL, takes_over)
        self._storage = journal.opened(folder / JOURNAL)
        fewest, most = _RANDOM_TRIALS
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=min(most, max(fewest, (self._most or 0) // 3)),
            constant_liar=True,  # keeps away from the trials that still run
        )
        self._study = optuna.load_study(study_name=_STUDY, storage=self._storage, sampler=sampler)

    def undrawn(self) -> int:
        return 0 if self.hopeless() else self._left()

    def draw(self) -> Trial:
        index, point = self._ask()
        number = self._next_number
        trial: Trial = {
            "name": trial_name(self._name, number),
            "number": number,
            "state": "queued",
            "settings": self._space.settings(point),
            "host": None,
            "step": 0,
            "score": None,
            "cause": None,
        }
        entry = _Entry(trial, self._space.texts(point))
        study = self._storage.get_study_id_from_name(_STUDY)
        entry.id = self._storage.get_trial_id_from_study_id_trial_number(study, index)
        self._store(entry)
        self._keep(entry)
        self._next_number += 1
        return trial

    def texts(self, trial: Trial) -> dict[str, str]:
        return dict(self._entries[trial["number"]].texts)

    def note(self, trial: Trial, state: Literal["queued", "running", "stopped"], host: str | None) -> None:
        entry = self._entries[trial["number"]]
        known = entry.trial
        if known["state"] not in _ENDS and (known["state"], known["host"]) != (state, host or known["host"]):
            known["state"], known["host"] = state, host or known["host"]
            self._store(entry)

    def report(self, trial: Trial, step: int, curve: list[tuple[int, float]]) -> bool:
        """Takes the whole curve so far. True if the trial should be stopped early."""
        number = trial["number"]
        entry, known = self._entries[number], self._curves.get(number)
        if entry.trial["state"] in _ENDS:
            return False
        entry.trial["step"] = step
        if not curve or (known and known.seen == len(curve)):
            return False
        if not known or known.seen > len(curve):
            known = self._curves[number] = Curve(self._maximizes)
        known.follow(curve)
        entry.trial["score"] = known.best if self._built_in else known.last
        entry.length = len(known.points)
        rungs = list(known.new_rungs())
        for rung, value in rungs:  # without early stopping too, which a resumed sweep may turn on
            self._storage.set_trial_intermediate_value(entry.id, rung, value)
        return bool(rungs and self._stops_early and self._is_poor(entry))

    def finish(
        self,
        trial: Trial,
        state: Literal["succeeded", "failed", "pruned"],
        cause: str | None,
        metrics: Collection[str],
    ) -> None:
        """`metrics` are the names of all that it reported."""
        entry = self._entries[trial["number"]]
        known = entry.trial
        if known["state"] in _ENDS:
            return
        if state == "succeeded" and (why := self.why_no_score(trial, metrics)):
            state, cause = "failed", why
        known["state"] = state
        if state == "failed":
            known["score"], known["cause"] = None, cause
        self._curves.pop(known["number"], None)
        self._store(entry)
        values = [known["score"] or 0.0] if state == "succeeded" else None
        self._storage.set_trial_state_values(entry.id, _ENDS[state], values)

    def why_no_score(self, trial: Trial, metrics: Collection[str]) -> str | None:
        """A trial that ends with none has failed."""
        entry = self._entries[trial["number"]]
        if entry.trial["score"] is not None:
            return None
        if entry.length:
            return f"its last {self._metric} is not a finite number."
        if not metrics:
            return (
                f"it never reported {self._metric}, nor any other number. Write event files to model_dir, "
                f'or append lines such as {{"step": 3, "{self._metric}": 0.9}} to metrics.jsonl there.'
            )
        names = ", ".join(sorted(metrics)[:_MOST_NAMES_TOLD]) + ", ..." * (len(metrics) > _MOST_NAMES_TOLD)
        return f"it never reported {self._metric}, only {names}. Correct sweep.{self._direction}."

    def hopeless(self) -> str | None:
        first = self.trials[:_FIRST_TRIALS]
        if not first or any(trial["state"] != "failed" for trial in first):
            return None
        if (len(first) < _FIRST_TRIALS and self._left()) or _has_a_result(self.trials):
            return None
        which = f"the first {len(first)} trials all" if first[1:] else "the only trial"
        return f"{which} failed. {first[0]['name']}: {first[0]['cause']}"

    def record(self) -> SweepRecord:
        sign = -1 if self._maximizes else 1
        ranked = [
            (trial["state"] != "succeeded", sign * trial["score"], trial["number"], trial["name"])
            for trial in self.trials
            if trial["score"] is not None
        ]
        return {
            "metric": self._metric,
            "direction": self._direction,
            "planned": len(self.trials) + self._left(),
            "best": min(ranked)[-1] if ranked else None,
            "trials": [trial.copy() for trial in self.trials],
        }

    def _left(self) -> int:
        untried = self._space.size - len(self._taken)
        return int(max(0, min(untried, self._most - len(self.trials)) if self._most else untried))

    def _ask(self) -> tuple[int, Point]:
        """The trial's index in the study, and a point that no other has."""
        if self._is_grid:
            return self._study.ask().number, next(p for p in self._space.grid() if p not in self._taken)
        for _ in range(_ASKS_FOR_A_NEW_POINT):
            asked = self._study.ask(self._distributions)
            if (point := self._space.near(asked.params)) not in self._taken:
                return asked.number, point
            self._study.tell(asked, state=TrialState.FAIL)
        self._study.enqueue_trial(self._space.params(point := self._space.any_but(self._taken)))
        return self._study.ask(self._distributions).number, point

    def _is_poor(self, entry: _Entry) -> bool:
        """Whether its best so far is worse than the median of the finished trials at the same point."""
        lengths = [each.length for each in self._entries.values() if each.trial["state"] == "succeeded"]
        usual = statistics.median(lengths or [0])
        pruner = optuna.pruners.MedianPruner(
            n_warmup_steps=max(_WARM_UP_SCORES, round(_WARM_UP_SHARE * usual)),
            n_startup_trials=_TRIALS_BEFORE_PRUNING,
            n_min_trials=_TRIALS_BEFORE_PRUNING,
        )
        is_at_its_end = entry.length >= usual
        return not is_at_its_end and bool(pruner.prune(self._study, self._storage.get_trial(entry.id)))

    def _store(self, entry: _Entry) -> None:
        self._storage.set_trial_user_attr(entry.id, "tfherd", entry.stored())

    def _keep(self, entry: _Entry) -> None:
        self._entries[entry.trial["number"]] = entry
        self.trials.append(entry.trial)
        if point := self._space.point(entry.texts):
            self._taken.add(point)

    def _rewrite(self, path: Path, takes_over: bool) -> None:
        """A new journal of the trials that still count. What a killed keeper left half done is not in it."""
        earlier = self._read(path) if path.exists() else []
        has_a_result = _has_a_result([entry.trial for entry, _ in earlier])
        partial = path.with_name(path.name + ".tempstate")
        partial.unlink(missing_ok=True)
        storage = journal.opened(partial)
        made = optuna.create_study(storage=storage, study_name=_STUDY, direction=self._direction)
        made.set_user_attr("tfherd", {"format": _FORMAT, "metric": self._metric, "next": self._next_number})
        study = storage.get_study_id_from_name(_STUDY)
        for entry, rungs in earlier:
            state = entry.trial["state"]
            if state == "failed" and not (has_a_result or takes_over):
                continue  # whoever resumes such a sweep has mended something
            if state in _ENDS or self._space.point(entry.texts):
                entry.id = storage.create_new_trial(study, self._for_optuna(entry, rungs))
                self._keep(entry)
        partial.replace(path)

    def _read(self, path: Path) -> list[tuple[_Entry, dict[int, float]]]:
        """With the scores by which each was compared. Scores of another metric are of no use."""
        study = optuna.load_study(study_name=_STUDY, storage=journal.opened(path))
        about = study.user_attrs["tfherd"]
        if about["format"] != _FORMAT:
            raise ValueError(
                f"{path} was written by a later tfherd. Use that release, or start over with --fresh."
            )
        drawn = [each for each in study.get_trials(deepcopy=False) if "tfherd" in each.user_attrs]
        found = [(_Entry(**each.user_attrs["tfherd"]), each.intermediate_values) for each in drawn]
        numbers = (entry.trial["number"] + 1 for entry, _ in found)
        self._next_number = max(self._next_number, about["next"], *numbers)
        is_alike = (about["metric"], study.direction.name.lower()) == (self._metric, self._direction)
        return found if is_alike else []

    def _for_optuna(self, entry: _Entry, rungs: dict[int, float]) -> FrozenTrial:
        point = None if self._is_grid else self._space.point(entry.texts)
        state = _ENDS.get(entry.trial["state"], TrialState.RUNNING)
        return optuna.trial.create_trial(
            state=state,
            value=entry.trial["score"] if state == TrialState.COMPLETE else None,
            params=self._space.params(point) if point else {},
            distributions=self._distributions if point else {},
            intermediate_values=rungs,
            user_attrs={"tfherd": entry.stored()},
        )


def _has_a_result(trials: list[Trial]) -> bool:
    return any(trial["state"] in _WITH_A_RESULT for trial in trials)
