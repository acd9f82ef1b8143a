"""What testing, predicting and exporting need from a checkpoint of any kind."""

from __future__ import annotations

import argparse
import hashlib
import json
import logging
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, Dict, Iterator, NamedTuple

import numpy as np

from _tfherd_shared import task_status
from trainer._base.errors import CannotTrain
from trainer._distributed import devices
from trainer._model import weights
from trainer._model.interface import Metrics

log = logging.getLogger(__name__)

Arrays = Dict[str, Any]  # by the name of an input or output, each with a row for every example

_SECONDS_BETWEEN_LINES = 2


class Batch(NamedTuple):
    inputs: Arrays
    truth: Any  # a row for every example, or None


class Source:
    """The checkpoint, or Keras file, that the flags name."""

    def __init__(self, flags: argparse.Namespace) -> None:
        given = flags.model_dir if flags.checkpoint in ("best", "latest") else flags.checkpoint
        self.path = path = Path(weights.locate(given, best=flags.checkpoint != "latest"))
        self.name = f"best/{path.name}" if path.parent.name == "best" else path.name
        self.saved = None if weights.is_keras_file(path) else weights.Saved(str(path))
        # This opens its data, which a running job may soon delete.
        self.step = (
            int(self.saved["global_step"]) if self.saved and "global_step" in self.saved.shapes else None
        )
        index = Path(f"{path}.index")  # it holds a checksum of every tensor
        self.digest = hashlib.sha256((index if index.exists() else path).read_bytes()).hexdigest()[:16]

    def _is_a_plain_keras_file(self) -> bool:
        """The user's own, and not one that the built-in trainer has saved."""
        with suppress(CannotTrain):
            return not self.saved and self.about()["kind"] != "keras"
        return not self.saved

    def about(self) -> dict[str, Any]:
        path = self.path.with_name("trainer.json")
        try:
            return {"kind": "classifier", **json.loads(path.read_bytes())}
        except (OSError, ValueError, TypeError):
            raise CannotTrain(
                f"{path} is missing or damaged. The trainer writes it beside its checkpoints; copy it too."
            ) from None

    def load(self, session: Any, variables: list[Any]) -> None:
        if not self.saved:
            raise CannotTrain(f"{self.name} is a Keras file, but its trainer.json is of another kind.")
        self.saved.load(session, variables)


class Trained(ABC):
    """A graph for inference, in a session with the checkpoint's weights."""

    session: Any
    inputs: dict[str, Any]
    outputs: dict[str, Any]
    _input_range: tuple[int, int] | None = None  # if its input is a picture's pixels
    _has_table_files = True  # so that a SavedModel can fill its lookup tables from them

    def __init__(self, flags: argparse.Namespace, source: Source) -> None:
        self.flags, self.source = flags, source
        self.folder = Path(flags.dataset_dir)
        self.config = devices.session_config(1)
        devices.gpus(self.config)
        self.switches: dict[Any, Any] = {}  # tensors that are fed the same value every time
        self.numeric_inputs: dict[str, Any] = {}  # if its inputs are text: where formats without text begin
        self.has_real_examples = True
        self._classes: list[str] = []  # if the checkpoint knows them

    @abstractmethod
    def batches(self, split: str) -> Iterator[Batch]:
        """Every example of train, val, test or auto, once."""

    @abstractmethod
    def describe(self, folder: Path) -> dict[str, Any]:
        """For model.json: its preprocessing and labels. Files that it names are written to `folder`."""

    def test(self) -> dict[str, Any]:
        """For evaluation.json."""
        raise CannotTrain("Only the built-in trainer's checkpoints can be tested.")

    def predict(self) -> list[Any]:
        """For predictions.json."""
        raise CannotTrain("Only the built-in trainer's checkpoints can predict.")

    def score(self, outputs: Arrays, truth: list[Any]) -> Metrics:
        """By which an export is judged: the accuracy, where the first row of scores and the truth allow."""
        rows = [each for each in outputs.values() if each.ndim == 2 and each.shape[1] > 1]
        if (
            not rows
            or len({np.shape(each) for each in truth}) != 1
            or np.asarray(truth).dtype.kind not in "iuf"
        ):
            return {}
        labels = np.asarray(truth).reshape(len(truth), -1)
        if (
            labels.shape == rows[0].shape
            and np.isin(labels, (0, 1)).all()
            and (labels.sum(axis=1) == 1).all()
        ):
            labels = labels.argmax(axis=1)[:, None]
        if labels.shape[1] != 1 or not np.isin(labels, range(rows[0].shape[1])).all():
            return {}
        return {"accuracy": float((rows[0].argmax(axis=1) == labels[:, 0]).mean())}

    def run(self, inputs: Arrays, fetches: Any = None) -> Any:
        fed = {**self.switches, **{self.inputs[name]: value for name, value in inputs.items()}}
        answers = self.session.run(self.outputs if fetches is None else fetches, fed)
        arrays = map(np.asarray, answers.values() if isinstance(answers, dict) else [answers])
        if any(each.dtype.kind == "f" and np.isnan(each).any() for each in arrays):
            raise CannotTrain(f"{self.source.name} answers NaN. Use an earlier checkpoint.")
        return answers


def first_filled(split: str, first_batch: Callable[[str], Any]) -> str:
    """What a split stands for where the user's function gives the data. It need not know of test."""
    if split == "auto":
        with suppress(CannotTrain):
            return first_filled("test", first_batch)
        split = "val"
    if first_batch(split) is None:
        raise CannotTrain(f"The input_fn gives no {split} examples. Choose another split, or other data.")
    return split


class Progress:
    """In the log, and in the status from which the laptop draws a bar."""

    def __init__(self, total: int) -> None:
        self._total, self._done, self._next_line = total, 0, 0.0

    def add(self, examples: int) -> None:
        self._done += examples
        if time.monotonic() >= self._next_line:
            self._next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
            log.info("%d of %d examples", self._done, self._total)
            task_status.write(task_status.Status(done=self._done, total=self._total))
