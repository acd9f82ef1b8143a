"""What must hold, whatever the faults. test_checks.py makes each fail."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from tests.scripts.stepping import stepping
from tfherd._base.errors import UserError
from tfherd._results import checkpoint_choice

SECONDS_FOR_A_SPARE = 60
SECONDS_TO_GO_ON = 90  # with min_workers, from the loss of a host


class Broken(AssertionError):
    """A promise of the docs."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Broken(otherwise)


@dataclass(frozen=True)
class _Sighting:
    at: float
    host: str
    step: int


class Results:
    """Those that were seen whole, and so must never be lost. Times are Unix seconds."""

    def __init__(self) -> None:
        self._saves: dict[str, list[_Sighting]] = {}  # by folder, such as NAME/model
        self._finished: dict[str, _Sighting] = {}  # by trial

    def note_save(self, folder: str, step: int, host: str, now: float) -> None:
        if step > self.owed(folder):
            self._saves.setdefault(folder, []).append(_Sighting(now, host, step))

    def note_finished(self, trial: str, keeper: str, now: float) -> None:
        self._finished.setdefault(trial, _Sighting(now, keeper, 0))

    def note_loss(self, host: str, now: float) -> None:
        """Of its files. That excuses what was too new to have a spare."""

        def stays(seen: _Sighting) -> bool:
            return seen.host != host or now - seen.at >= SECONDS_FOR_A_SPARE

        self._saves = {folder: list(filter(stays, saves)) for folder, saves in self._saves.items()}
        self._finished = {trial: seen for trial, seen in self._finished.items() if stays(seen)}

    def owed(self, folder: str) -> int:
        return max((seen.step for seen in self._saves.get(folder, ())), default=0)

    def has_an_old_save(self, now: float) -> bool:
        return any(now - seen.at > SECONDS_FOR_A_SPARE for saves in self._saves.values() for seen in saves)

    def check_fetched(self, runs: Path) -> None:
        for folder in self._saves:
            step, owed = whole_step(runs / folder), self.owed(folder)
            require(step >= owed, f"{folder} had a checkpoint of step {owed}, but fetch brought {step}")

    def check_no_trial_ran_again(self, journal: Iterable[dict]) -> None:
        for entry in journal:
            finished = self._finished.get(entry["run"]) if entry["event"] == "started" else None
            require(not finished or entry["at"] < finished.at, f"{entry['run']} had finished, and ran again")


def whole_step(model: Path) -> int:
    """Of the newest checkpoint whose content is right; 0 if there is none."""
    if saves := stepping.saves(model):
        return max(saves)
    try:
        return int(checkpoint_choice.find(model, "campaign", best=False).prefix.name.rpartition("-")[2])
    except UserError:
        return 0


def resumed(run: str, first_step: int, owed: int) -> None:
    require(first_step >= owed, f"{run} had a checkpoint of step {owed}, but went on at step {first_step}")


def no_gpu_was_shared(journal: Iterable[dict]) -> None:
    for entry in journal:
        require(entry["event"] != "shared", f"a GPU that was in use was given again: {entry}")


def names_a_cause(said: str, causes: Collection[tuple[str, str]]) -> None:
    """`causes` are the true ones, each a host and a pattern."""
    require(causes, f"the run should have gone on, but: {said}")
    is_named = any(re.search(rf"\b{host}\b.*({pattern})", said) for host, pattern in causes)
    require(is_named, f"the true cause is {' or '.join(map(str, causes))}, but it says: {said}")


def nothing_is_left(leftovers: object, crontabs: Mapping[str, str], users_own: str) -> None:
    require(not leftovers, f"processes or ports are left: {leftovers}")
    for host, text in crontabs.items():
        require(text == users_own, f"the crontab on {host} is not as its user left it: {text!r}")


def same_weights(weights: bytes, unbroken: bytes) -> None:
    require(weights and weights == unbroken, "its weights differ from those of the run without a fault")


def went_on_in_time(seconds: float) -> None:
    require(seconds <= SECONDS_TO_GO_ON, f"with min_workers, training went on {seconds:.0f} s after the loss")
