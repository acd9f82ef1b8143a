"""A Keras job's checkpoint or .h5 file, to test, predict with and export."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, Iterable, Iterator

import numpy as np

from trainer._base.errors import CannotTrain
from trainer._evaluation import given_files
from trainer._evaluation.mistakes import Mislabelled
from trainer._evaluation.trained import Batch, Progress, Source, Trained, first_filled
from trainer.keras.batches import Batches, Rows
from trainer.keras.single import Single


class TrainedKeras(Trained):
    def __init__(self, flags: argparse.Namespace, source: Source) -> None:
        super().__init__(flags, source)
        self._about = about = source.about()
        single = Single(about["model_fn"], about["dataset"], self.config, flags.seed)
        if source.saved:
            source.load(single.session, single.weights)
        for misfit in [] if source.saved else single.load_by_name(source.path)[1]:
            raise CannotTrain(
                f"{source.name} does not fit the model: {misfit}. Use the code that it was trained with."
            )
        self._use(single)
        self._input_fn = flags.input_fn or about["input_fn"]
        self._batches = Batches(self._input_fn, flags, single.model)

    def batches(self, split: str) -> Iterator[Batch]:
        for rows in self._batches.once(self._filled(split), None):
            yield Batch(rows.inputs, next(iter(rows.targets.values()), None))

    def describe(self, folder: Path) -> dict[str, Any]:
        return {"preprocessing": {"as_in": self._input_fn}, "labels": self._about["dataset"].get("classes")}

    def test(self) -> dict[str, Any]:
        split = self._filled(self.flags.split)
        count = self._batches.count(split)
        return self._scored(split, self._batches.once(split, count), count * self.flags.batch_size)

    def predict(self) -> list[Any]:
        return given_files.predict(self, self._classes)

    def _use(self, single: Single) -> None:
        self._single, self.session = single, single.session
        self._classes = self._about["dataset"].get("classes", [])
        self.inputs = dict(zip(single.model.input_names, single.model.inputs))
        self.outputs = dict(zip(single.model.output_names, single.model.outputs))

    def _scored(self, split: str, batches: Iterable[Rows], total: int) -> dict[str, Any]:
        """Mistakes are found for a model with one output, with a score for each of the data's classes."""
        classes, (output, *others) = self._classes, self.outputs.values()
        wrong = None if others or output.shape.as_list()[1:] != [len(classes)] else Mislabelled(classes)

        def watched() -> Iterator[Rows]:
            for rows in batches:
                for truth in rows.targets.values() if wrong else ():
                    by_row = truth.reshape(len(truth), -1)
                    labels = by_row.argmax(axis=1) if by_row.shape[1] > 1 else by_row[:, 0].astype(int)
                    if wrong and np.isin(labels, range(len(classes))).all():
                        answers = _probabilities(self.run(rows.inputs, output))
                        wrong.add(next(iter(rows.inputs.values())), labels, answers)
                yield rows

        scores, examples = self._single.test(watched(), Progress(total).add)
        mistakes = {"mistakes": wrong.shown(Path(self.flags.output_dir))} if wrong else {}
        return {"split": split, "examples": examples, "loss": scores["loss"], "metrics": scores, **mistakes}

    def _filled(self, split: str) -> str:
        return first_filled(split, lambda each: next(self._batches.once(each, 1), None))


def _probabilities(scores: Any) -> Any:
    """The model may give logits."""
    if scores.min() >= 0 and scores.max() <= 1:
        return scores
    powers = np.exp(scores - scores.max(axis=1, keepdims=True))
    return powers / powers.sum(axis=1, keepdims=True)
