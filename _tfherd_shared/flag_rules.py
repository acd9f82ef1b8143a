"""What the trainer's flags mean together. The laptop checks a job by it, and the trainer its command line."""

from __future__ import annotations

import math
import re
from typing import Callable, Iterator, Mapping, NamedTuple, Sequence

_BETTER_WHEN_LOWER = re.compile(
    r"loss|error|entropy|hinge|divergence|false_|(^|_)(r?mse|mae|mape|msle|kld)($|_)"
)


def conflicts(is_set: Callable[[str], bool], kind: str) -> Iterator[tuple[str, str]]:
    """Each flag that cannot do its work, with the reason. A flag is set if it differs from its default."""
    if is_set("pretrained") and is_set("finetune"):
        yield "pretrained", "finetune gives the first weights too. Remove one of the two flags."
    for name in ("freeze_epochs", "thaw_factor"):
        if is_set(name) and not is_set("freeze"):
            yield name, "nothing is frozen. Add freeze: backbone, or remove this."
    if kind == "estimator" and is_set("model_fn"):
        of_the_textcnn = ("pretrained", "freeze", "warmup_steps", "cosine_decay", "clip_norm")
        for name in filter(is_set, (*of_the_textcnn, "label_smoothing", "class_weights")):
            yield (
                name,
                "your model_fn makes its own weights, loss and train_op. "
                "Do this in the model_fn, and remove the flag.",
            )


class Criterion(NamedTuple):
    """The flag `best_by`."""

    score: str
    lower_is_better: bool

    @classmethod
    def parse(cls, text: str) -> Criterion:
        direction, _, name = (part.strip() for part in text.rpartition(":"))
        name = re.sub(r"^val_", "", name)
        if direction not in ("", "min", "max") or not name:
            raise ValueError(f"{text!r} will not do. Write a score, as in accuracy, min:NAME or max:NAME.")
        lower = direction == "min" if direction else bool(_BETTER_WHEN_LOWER.search(name.lower()))
        return cls("accuracy" if name == "acc" else name, lower)

    def rank(self, scores: Mapping[str, float]) -> tuple[float, float]:
        """The lower the better. The loss breaks a tie, as an accuracy on few examples often has."""
        value = scores.get(self.score, math.nan) * (1 if self.lower_is_better else -1)
        return math.inf if math.isnan(value) else value, scores.get("loss", math.inf)

    def not_bettered(self, step: int) -> str:
        return f"val_{self.score} has been no better since step {step:,}"


def class_weights(text: str, classes: Sequence[str]) -> list[float]:
    """From a number for each class, or NAME=NUMBER for some. Raises ValueError."""
    given = [[part.strip() for part in word.rpartition("=")] for word in text.split(",")]
    try:
        numbers = [float(number) for _, _, number in given]
    except ValueError:
        numbers = [math.nan]
    if not all(0 <= each < math.inf for each in numbers) or len({sign for _, sign, _ in given}) > 1:
        raise ValueError(
            f"{text!r} will not do. Write balanced, a number for each class, or pairs as in [cat=2, dog=0.5]."
        )
    if not given[0][1]:
        if len(numbers) != len(classes):
            raise ValueError(f"it has {len(numbers)} numbers for {len(classes)} classes. Give one for each.")
        return numbers
    by_name = {name: number for (name, _, _), number in zip(given, numbers)}
    for name in sorted(by_name.keys() - set(classes)):
        listed = ", ".join(classes[:20]) + ", ..." * (len(classes) > 20)
        raise ValueError(f"there is no class {name!r}. Choose from: {listed}.")
    return [by_name.get(name, 1.0) for name in classes]
