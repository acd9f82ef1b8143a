"""The job key `sweep`. What it may vary depends on the rest of the job, and is checked in schema.py."""

import math
from collections.abc import Iterator
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

from _tfherd_shared import sweep_space
from tfherd._base.errors import InvalidKey, suggest

MOST_TRIALS = 2000
LONGEST_NAME = 88  # so that NAME-trial-12345 can name a run
SECTIONS = ("args", "env")

_LARGEST_INTEGER = 10**15  # Optuna draws them as floats
_LARGEST_REAL = 1e99
_SCALES = {
    **dict.fromkeys(("linear", "lin", "uniform", "float"), "linear"),
    **dict.fromkeys(("log", "loguniform", "logarithmic"), "log"),
    **dict.fromkeys(("int", "integer", "randint", "intuniform"), "int"),
}
_HOW = "Write a list, as in [16, 32], or a range, as in {log: [1e-4, 1e-1]}, with log, linear or int."

Axis = list[str] | dict[str, list[int | float]]  # choices, or one scale with its two ends


class Sweep(BaseModel):
    model_config = ConfigDict(extra="forbid")

    over: dict[str, Axis]  # by dotted key
    maximize: str | None = None
    minimize: str | None = None
    trials: int | None = Field(None, ge=1, le=MOST_TRIALS)
    early_stopping: bool = False

    @property
    def metric(self) -> str:
        return self.maximize or self.minimize or ""

    @property
    def direction(self) -> str:
        return "maximize" if self.maximize else "minimize"

    @property
    def size(self) -> float:
        """How many different trials there are."""
        return sweep_space.size(self.over)

    def texts(self, section: str) -> Iterator[tuple[str, str]]:
        """Each choice and each end of a range, with its name under `args` or `env`."""
        for key, axis in self.over.items():
            if key.startswith(f"{section}."):
                for value in axis if isinstance(axis, list) else next(iter(axis.values())):
                    yield key.partition(".")[2], str(value)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict | Sweep):
            raise ValueError("write the keys over: and maximize: (or minimize:) on indented lines below it.")
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                is_varied = str(key).partition(".")[0] in SECTIONS
                cure = "Indent it under over." if is_varied else suggest(str(key), cls.model_fields)
                raise InvalidKey(f"sweep.{key}", f"unknown name. {cure}")
        return given

    @field_validator("over", mode="before")
    @classmethod
    def _axes(cls, given: Any) -> dict[str, Axis]:
        if not (isinstance(given, dict) and (pairs := list(flattened(given)))):
            raise ValueError("name what to vary, as in args.lr: [0.1, 0.01].")
        over: dict[str, Axis] = {}
        for key, value in pairs:
            section, _, name = key.partition(".")
            try:
                if section not in SECTIONS or not name:
                    raise ValueError(
                        "only keys under args and env can vary. Write as in args.lr or env.SEED."
                    )
                if key in over:
                    raise ValueError("it is given twice. Keep one.")
                over[key] = _range(value) if isinstance(value, dict) else _choices(value)
            except ValueError as problem:
                raise InvalidKey(f"sweep.over.{key}", str(problem)) from None
        return over

    @model_validator(mode="after")
    def _settle(self) -> Self:
        if self.maximize and self.minimize:
            raise ValueError("maximize and minimize are both given. Keep one.")
        if not self.metric:
            raise ValueError("name the score, as in maximize: val_accuracy or minimize: val_loss.")
        if not self.metric.isprintable():
            raise InvalidKey(
                f"sweep.{self.direction}",
                "this cannot name a score, as it holds an unprintable character. Type it again.",
            )
        if not self.trials and any(isinstance(axis, dict) for axis in self.over.values()):
            raise InvalidKey("sweep.trials", "missing. With a range, say how many trials to run.")
        if not self.trials and self.size > MOST_TRIALS:
            raise InvalidKey(
                "sweep.over",
                f"this grid has more than {MOST_TRIALS:,} trials, the limit. "
                "List fewer choices, or set sweep.trials to run only some of them.",
            )
        return self


def flattened(over: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """`args: {--lr: ...}` is `args.lr: ...`."""
    for key, value in over.items():
        is_nested = key in SECTIONS and isinstance(value, dict)
        for dotted, axis in [(f"{key}.{k}", v) for k, v in value.items()] if is_nested else [(key, value)]:
            is_flag = dotted.startswith("args.")
            yield "args." + dotted.removeprefix("args.").lstrip("-") if is_flag else dotted, axis


def _choices(given: Any) -> list[str]:
    if not isinstance(given, list) or not given:
        raise ValueError(f"this is neither choices nor a range. {_HOW}")
    choices = []
    for choice in given:
        parts = choice if isinstance(choice, list) else [choice]  # a list is passed with commas, as in args
        if not all(isinstance(part, str) for part in parts):
            raise ValueError(f"a choice is text, or a list of texts. {_HOW}")
        choices.append(",".join(parts))
    return distinct(choices)


def distinct(choices: list[str]) -> list[str]:
    seen = set()
    for choice in choices:
        if choice in seen:
            raise ValueError(f"{choice!r} is listed twice. To repeat a trial, vary a seed too.")
        seen.add(choice)
    return choices


def _range(given: dict[str, Any]) -> Axis:
    word, ends = next(iter(given.items()), ("", None))
    scale = _SCALES.get(word.lower().replace("_", "").replace("-", ""))
    if len(given) != 1 or not scale:
        raise ValueError(f"this is neither choices nor a range. {_HOW}")
    try:
        low, high = (float(end) for end in (ends if isinstance(ends, list) else ()))
    except (TypeError, ValueError):
        low = high = math.nan
    largest = _LARGEST_INTEGER if scale == "int" else _LARGEST_REAL
    if not (abs(low) < largest and abs(high) < largest):
        raise ValueError(f"a range is two numbers below {largest:.0e}. Write as in {{{word}: [1, 8]}}.")
    if low >= high:
        raise ValueError("a range goes from a lower number to a higher one. Write the lower number first.")
    if scale == "log" and low <= 0:
        raise ValueError("a log range cannot reach 0. Begin above it, as with 1e-6, or use linear.")
    if scale == "int" and not (low.is_integer() and high.is_integer()):
        raise ValueError("an int range has whole numbers as its ends. Correct them, or use linear.")
    return {scale: [int(low), int(high)] if scale == "int" else [low, high]}
