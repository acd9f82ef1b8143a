"""Results of a model that gives each example one of some classes, be it a picture or a text."""

from __future__ import annotations

import logging
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np

from trainer._base.errors import CannotTrain
from trainer._data import dataset, records
from trainer._evaluation import confusion
from trainer._evaluation.mistakes import Mislabelled
from trainer._evaluation.trained import Progress, Trained

log = logging.getLogger(__name__)

_TOP = 5


def summed_loss(logarithms: Any, labels: Any) -> float:
    return -float(logarithms[np.arange(len(labels)), labels].sum(dtype=np.float64))


def likeliest(probabilities: Any, names: list[str]) -> list[dict[str, Any]]:
    """Of one example."""
    return [
        {"label": int(label), "name": names[label], "probability": float(probabilities[label])}
        for label in np.argsort(-probabilities, kind="stable")[:_TOP]
    ]


def test(model: Trained, logarithms_of_probabilities: Any, classes: list[str]) -> dict[str, Any]:
    """It also draws confusion.png and mistakes.png."""
    examples = records.of_split(model.folder, model.flags.split)
    dataset.check_classes(model.folder, classes)
    loss, in_top, count, progress = 0.0, 0, len(examples), Progress(len(examples))
    pairs: Counter[tuple[int, int]] = Counter()  # sparse, as there may be very many classes
    wrong = Mislabelled(classes)
    for inputs, labels in model.batches(model.flags.split):
        logarithms = model.run(inputs, logarithms_of_probabilities)
        if np.isinf(logarithms).any():
            raise CannotTrain(f"{model.source.name} answers infinity. Use an earlier checkpoint.")
        top = np.argsort(-logarithms, axis=1, kind="stable")[:, :_TOP]
        loss += summed_loss(logarithms, labels)
        in_top += int((top == labels[:, None]).sum())
        pairs.update(zip(labels.tolist(), top[:, 0].tolist()))
        wrong.add(next(iter(inputs.values())), labels, np.exp(logarithms))
        progress.add(len(labels))
    by_class = confusion.by_class(pairs, classes)
    confusion.draw(pairs, classes, Path(model.flags.output_dir, "confusion.png"))
    for each in by_class:
        log.info("%(name)s: %(correct)d of %(examples)d right", each)
    return {
        "split": examples.path.stem,
        "examples": count,
        "loss": loss / count,
        "top1": sum(each["correct"] for each in by_class) / count,
        "top5": in_top / count,
        "classes": by_class,
        "confusion": [[*pair, times] for pair, times in sorted(pairs.items())],
        "mistakes": wrong.shown(Path(model.flags.output_dir)),
    }
