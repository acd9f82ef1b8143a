"""The modes `testing` and `predicting`: one checkpoint on one file of records, in one process."""

from __future__ import annotations

import argparse
import json
import logging
import time
from collections import Counter
from pathlib import Path
from typing import Any, Iterator

import numpy as np

from trainer import confusion, devices, records, weights
from trainer.errors import CannotTrain
from trainer.files import make_folder, write_json
from trainer.inference import Inference, summed_loss
from trainer.recipe import Recipe
from trainer.records import RecordFile

log = logging.getLogger(__name__)

_FORMAT = 1
_TOP = 5
_SECONDS_BETWEEN_LINES = 2


class _Trial:
    def __init__(self, flags: argparse.Namespace) -> None:
        self.output = make_folder(flags.output_dir, "output_dir")
        self.examples = _records(Path(flags.dataset_dir), flags.split)
        self._batch_size = flags.batch_size
        given = flags.model_dir if flags.checkpoint in ("best", "latest") else flags.checkpoint
        checkpoint = Path(weights.locate(given, best=flags.checkpoint != "latest"))
        saved = weights.Saved(str(checkpoint))
        self.recipe = Recipe.beside(str(checkpoint))
        step = int(saved["global_step"])  # this opens its data, which a running job may soon delete
        config = devices.session_config(1)
        devices.gpus(config)
        self._model = Inference(self.recipe, config)
        for misfit in filter(None, map(saved.misfit, self._model.weights)):
            raise CannotTrain(
                f"{checkpoint.name} does not fit the net {self.recipe.net}: {misfit}. "
                "Use the code that it was trained with."
            )
        saved.load(self._model.session, self._model.weights)
        name = f"best/{checkpoint.name}" if checkpoint.parent.name == "best" else checkpoint.name
        self.about = {"format": _FORMAT, "checkpoint": name, "global_step": step}

    def answers(self) -> Iterator[tuple[Any, Any, Any]]:
        """For each batch: the logarithms of the probabilities, the likeliest classes in order, the labels."""
        done, next_line = 0, 0.0
        for logarithms, labels in self._model.answers(self.examples, self._batch_size):
            if not np.isfinite(logarithms).all():
                raise CannotTrain(f"{self.about['checkpoint']} answers NaN. Use an earlier checkpoint.")
            yield logarithms, np.argsort(-logarithms, axis=1, kind="stable")[:, :_TOP], labels
            done += len(labels)
            if time.monotonic() >= next_line:
                next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
                log.info("%d of %d examples", done, len(self.examples))


def test(flags: argparse.Namespace) -> None:
    trial = _Trial(flags)
    classes, count = trial.recipe.classes, len(trial.examples)
    _check_classes(Path(flags.dataset_dir, "dataset.json"), classes)
    loss, in_top = 0.0, 0
    pairs: Counter[tuple[int, int]] = Counter()  # sparse, as there may be very many classes
    for logarithms, likeliest, labels in trial.answers():
        loss += summed_loss(logarithms, labels)
        in_top += int((likeliest == labels[:, None]).sum())
        pairs.update(zip(labels.tolist(), likeliest[:, 0].tolist()))
    by_class = confusion.by_class(pairs, classes)
    results = {
        **trial.about,
        "split": trial.examples.path.stem,
        "examples": count,
        "loss": loss / count,
        "top1": sum(each["correct"] for each in by_class) / count,
        "top5": in_top / count,
        "classes": by_class,
        "confusion": [[*pair, times] for pair, times in sorted(pairs.items())],
    }
    write_json(trial.output / "evaluation.json", results)
    confusion.draw(pairs, classes, trial.output / "confusion.png")
    for each in by_class:
        log.info("%(name)s: %(correct)d of %(examples)d right", each)
    summary = "{checkpoint} on {examples} {split} examples: top-1 {top1:.2%}, top-5 {top5:.2%}"
    log.info("%s; see %s", summary.format(**results), trial.output)


def predict(flags: argparse.Namespace) -> None:
    trial = _Trial(flags)
    names = trial.recipe.classes
    predictions = [
        [
            {"label": int(label), "name": names[label], "probability": float(np.exp(row[label]))}
            for label in top
        ]
        for logarithms, likeliest, _ in trial.answers()
        for row, top in zip(logarithms, likeliest)
    ]
    write_json(trial.output / "predictions.json", {**trial.about, "predictions": predictions})
    log.info("labelled %d examples; see %s", len(predictions), trial.output)


def _records(folder: Path, split: str) -> RecordFile:
    splits = ["test", "val"] if split == "auto" else [split]
    for found in filter(None, (records.if_any(folder / f"{each}.tfrecords") for each in splits)):
        return found
    raise CannotTrain(
        f"{folder} has no examples in {' or '.join(f'{each}.tfrecords' for each in splits)}. "
        "Choose another split, or other data."
    )


def _check_classes(described: Path, classes: list[str]) -> None:
    """Other classes in the same number would give scores that mean nothing."""
    if described.exists() and json.loads(described.read_text("utf-8-sig")).get("classes") != classes:
        raise CannotTrain(
            f"{described} lists other classes than the checkpoint was trained on "
            f"({', '.join(map(str, classes[:5]))}{', ...' if classes[5:] else ''}). Use data with those."
        )
