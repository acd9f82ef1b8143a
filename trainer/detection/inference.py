"""A detector that only answers: pixels in; offsets and probabilities for each default box out."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, Callable, Iterator

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._data import dataset, records
from trainer._data.records import RecordFile
from trainer._evaluation.trained import Arrays, Batch, Progress, Source, Trained
from trainer._model.interface import Metrics
from trainer._vision.recipe import Recipe
from trainer.detection import boxes, examples, loss
from trainer.detection._mistakes import Misdetected
from trainer.detection.network import DetectorNetwork
from trainer.detection.precision import Tally

_LEAST_SCORE_TESTED = 0.01
_DEFAULT_BOXES = "default-boxes.txt"


class Inference:
    def __init__(self, recipe: Recipe, config: Any) -> None:
        self.recipe, self.network = recipe, DetectorNetwork(recipe)
        with tf.Graph().as_default():
            self.pixels = tf.placeholder(tf.float32, [None, *self.network.recipe.shape], "images")
            with tf.name_scope("input"):
                prepared = recipe.normalised(self.pixels)
            (offsets, logits), _ = self.network(prepared, False, lambda x, rate: x)
            with tf.name_scope("softmax"):  # in two dimensions, which every importer of graphs takes
                rows = tf.nn.softmax(tf.reshape(logits, [-1, logits.shape[2]]))
            probabilities = tf.reshape(rows, [-1, *logits.shape[1:]], "probabilities")
            named = tf.reshape(offsets, [-1, *offsets.shape[1:]], "offsets")  # OpenCV would drop an Identity
            self.outputs = {"offsets": named, "probabilities": probabilities}
            self._wanted = (
                tf.placeholder(tf.float32, offsets.shape),
                tf.placeholder(tf.int64, offsets.shape[:2]),
            )
            self._losses = loss.multibox(offsets, logits, *self._wanted)
            self.weights = self.network.weights
            self.session = tf.Session(config=config)

    def batches(self, file: RecordFile, batch_size: int) -> Iterator[tuple[Any, list[boxes.Objects]]]:
        return examples.once(file, self.recipe, self.network.recipe.size, batch_size)

    def detections(self, outputs: Arrays, min_score: float = _LEAST_SCORE_TESTED) -> list[boxes.Detections]:
        rows = zip(outputs["offsets"], outputs["probabilities"])
        return [boxes.detections(self.network.defaults, *row, min_score) for row in rows]

    def test(
        self,
        file: RecordFile,
        batch_size: int,
        after_each: Callable[[int], None],
        _wrong: Misdetected | None = None,
    ) -> dict[str, Any]:
        tally, total = Tally(self.recipe.classes), 0.0
        for pixels, truths in self.batches(file, batch_size):
            wanted = tuple(zip(*(boxes.targets(self.network.defaults, truth) for truth in truths)))
            fed = {self.pixels: pixels, self._wanted[0]: wanted[0], self._wanted[1]: wanted[1]}
            outputs, mean_loss = self.session.run((self.outputs, self._losses["loss"]), fed)
            total += float(mean_loss) * len(truths)
            for picture, found, truth in zip(pixels, self.detections(outputs), truths):
                tally.add(found, truth)
                if _wrong:
                    _wrong.add(picture, found, truth)
            after_each(len(truths))
        return {"loss": total / len(file), **tally.results()}


class TrainedDetector(Trained):
    _input_range = (0, 255)

    def __init__(self, flags: argparse.Namespace, source: Source) -> None:
        super().__init__(flags, source)
        self._net = net = Inference(Recipe.of(source.about()), self.config)
        self._classes = net.recipe.classes
        source.load(net.session, net.weights)
        self.session, self.inputs, self.outputs = net.session, {"images": net.pixels}, net.outputs

    def batches(self, split: str) -> Iterator[Batch]:
        for pixels, truths in self._net.batches(records.of_split(self.folder, split), self.flags.batch_size):
            yield Batch({"images": pixels}, truths)

    def describe(self, folder: Path) -> dict[str, Any]:
        np.savetxt(folder / _DEFAULT_BOXES, self._net.network.defaults, "%.8f", header="x y width height")
        decoding = {
            "default_boxes": _DEFAULT_BOXES,
            "variances": boxes.VARIANCES,
            "nms_overlap": boxes.MOST_OVERLAP,
            "most_detections": boxes.MOST_DETECTIONS,
        }
        return {
            "preprocessing": self._net.network.recipe.preprocessing(),
            "postprocessing": decoding,
            "labels": ["(background)", *self._classes],
        }

    def test(self) -> dict[str, Any]:
        file = records.of_split(self.folder, self.flags.split)
        dataset.check_classes(self.folder, self._classes)
        wrong = Misdetected(self._classes, self.flags.min_score)
        results = self._net.test(file, self.flags.batch_size, Progress(len(file)).add, wrong)
        mistakes = wrong.shown(Path(self.flags.output_dir))
        return {"split": file.path.stem, "examples": len(file), **results, "mistakes": mistakes}

    def predict(self) -> list[Any]:
        found, progress = [], Progress(len(records.of_split(self.folder, self.flags.split)))
        for inputs, truths in self.batches(self.flags.split):
            found += self._net.detections(self.run(inputs), self.flags.min_score)
            progress.add(len(truths))
        return [
            [
                {
                    "label": int(label),
                    "name": self._classes[label],
                    "score": float(score),
                    "box": box.tolist(),
                }
                for box, label, score in zip(*each)
            ]
            for each in found
        ]

    def score(self, outputs: Arrays, truth: list[Any]) -> Metrics:
        return self._score(self._net.detections(outputs), truth)

    def _score(self, detections: list[boxes.Detections], truth: list[Any]) -> Metrics:
        tally = Tally(self._classes)
        for found, objects in zip(detections, truth):
            tally.add(found, objects)
        return {"mAP": tally.results()["mAP"]}
