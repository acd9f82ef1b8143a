"""An Estimator's checkpoint, to test, predict with and export."""

from __future__ import annotations

import argparse
import itertools
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any, Iterator

import tensorflow.compat.v1 as tf

from trainer._evaluation import given_files, labelling
from trainer._evaluation.trained import Batch, Source, Trained, first_filled
from trainer.estimator import program, text, textcnn, validation
from trainer.estimator.program import Program


class TrainedEstimator(Trained):
    def __init__(self, flags: argparse.Namespace, source: Source) -> None:
        super().__init__(flags, source)
        self._about = source.about()
        self._program = Program(self._about, flags, source.path.parent)
        self._classes = self._about["dataset"].get("classes", [])
        self._reads_prepared_text = not (flags.input_fn or self._about["input_fn"])
        if flags.mode == "testing" and not self._is_all_ours:
            return  # the model_fn need not know the mode PREDICT
        with tf.Graph().as_default():
            features, self.inputs = self._program.placeholders()
            tf.train.create_global_step()
            spec = self._program.model_fn(
                features, None, tf.estimator.ModeKeys.PREDICT, tf.estimator.RunConfig()
            )
            given = spec.predictions if isinstance(spec.predictions, dict) else {"output": spec.predictions}
            self.outputs = {name: tf.identity(tensor, name) for name, tensor in given.items()}
            self.numeric_inputs = dict(zip(["ids"], tf.get_collection(text.TOKEN_IDS)))
            self.session = tf.Session(config=self.config)
            if spec.scaffold.saver:  # as one that puts moving averages in the weights' place
                spec.scaffold.saver.restore(self.session, str(source.path))
            else:
                source.load(self.session, tf.global_variables())
            self.session.run(tf.tables_initializer())

    @property
    def _is_all_ours(self) -> bool:
        return self._reads_prepared_text and not self._about["model_fn"]

    def batches(self, split: str) -> Iterator[Batch]:
        return self._batches(self._filled(split))

    def describe(self, folder: Path) -> dict[str, Any]:
        preprocessing: dict[str, Any] = {"as_in": self._about["input_fn"]}
        if self.numeric_inputs:
            shutil.copyfile(self._program.vocabulary, folder / text.VOCABULARY)
            preprocessing = {
                "lower_case": True,
                "token_pattern": self._about["dataset"]["token_pattern"],
                "vocabulary": text.VOCABULARY,
                "oov_buckets": self._about["oov_buckets"],
                "oov_hash": "FarmHash Fingerprint64",
                "max_tokens": self._program.params["max_tokens"],
                "padding_id": 0,
            }
        return {"preprocessing": preprocessing, "labels": self._classes or None}

    def test(self) -> dict[str, Any]:
        if self._is_all_ours:
            return labelling.test(
                self, self.session.graph.get_collection(textcnn.LOGARITHMS)[0], self._classes
            )
        split = self._filled(self.flags.split)
        config = tf.estimator.RunConfig(f"{self.flags.output_dir}/../estimator", session_config=self.config)
        results = tf.estimator.Estimator(self._program.model_fn, config=config).evaluate(
            lambda: self._program.input_fn(tf.estimator.ModeKeys.EVAL, split),
            self.flags.val_batches or None,
            checkpoint_path=str(self.source.path),
        )
        scores = validation.scores_of(results)
        examples = sum(len(next(iter(inputs.values()))) for inputs, _ in self._batches(split))
        return {"split": split, "examples": examples, "loss": scores["loss"], "metrics": scores}

    def predict(self) -> list[Any]:
        return given_files.predict(self, self._classes)

    def _filled(self, split: str) -> str:
        return first_filled(split, lambda each: next(self._batches(each), None))

    def _batches(self, split: str) -> Iterator[Batch]:
        with tf.Graph().as_default():
            features, labels, start = self._program.batch(tf.estimator.ModeKeys.EVAL, split)
            session, tables = tf.Session(config=self.config), tf.tables_initializer()
        session.run(tables)
        session.run(start)
        fetches = (program.named(features), [labels] if isinstance(labels, tf.Tensor) else [])
        with suppress(tf.errors.OutOfRangeError):
            for _ in itertools.islice(itertools.count(), self.flags.val_batches or None):
                inputs, truth = session.run(fetches)
                yield Batch(inputs, truth[0] if truth else None)
