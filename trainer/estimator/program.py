"""A model_fn and an input_fn, ours or the user's, with the `params` that both are given."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from trainer._base import own_code
from trainer._base.errors import CannotTrain, users_code
from trainer._data import dataset
from trainer._model import pretrained
from trainer.estimator import text, textcnn

_SETTINGS = (
    *("lr", "optimizer", "moving_average_decay", "seed", "embedding_size", "filter_widths", "filters"),
    *("dropout", "token_dropout", "max_tokens", "oov_buckets"),
)
_OF_TRAINING = ("max_steps", "warmup_steps", "cosine_decay", "clip_norm", "label_smoothing", "class_weights")
_BARE = "input"  # the name of features that are one tensor and no dict


def describe(flags: argparse.Namespace) -> dict[str, Any]:
    """For trainer.json."""
    folder = Path(flags.dataset_dir)
    reads_text = not (flags.model_fn and flags.input_fn)
    data = dataset.prepared(folder, "text") if reads_text else flags.dataset_dir and dataset.described(folder)
    settings = {name: getattr(flags, name) for name in _SETTINGS}
    conventions = pretrained.conventions_of(flags)
    settings.update(
        {key: value for key, value in (("freeze", flags.freeze), ("conventions", conventions)) if value}
    )
    settings["embedding_size"] = conventions.get("embedding_size", flags.embedding_size)
    functions = {"model_fn": flags.model_fn, "input_fn": flags.input_fn}
    about = {"kind": "estimator", **functions, **settings, "dataset": data or {}}
    with tf.Graph().as_default():
        features = named(Program(about, flags, folder).batch(tf.estimator.ModeKeys.TRAIN, "train")[0])
    dense = {
        name: each for name, each in features.items() if isinstance(each, tf.Tensor) and each.shape.ndims
    }
    shapes = {
        name: {"dtype": each.dtype.name, "shape": each.shape.as_list()[1:]} for name, each in dense.items()
    }
    return {**about, "features": shapes if len(dense) == len(features) else None}


def named(features: Any) -> dict[str, Any]:
    return dict(features) if isinstance(features, dict) else {_BARE: features}


class Program:
    def __init__(self, about: dict[str, Any], flags: argparse.Namespace, vocabulary_folder: Path) -> None:
        self.about, self.vocabulary = about, vocabulary_folder / text.VOCABULARY
        self._names = {"model_fn": about["model_fn"], "input_fn": flags.input_fn or about["input_fn"]}
        ours: dict[str, Any] = {"model_fn": textcnn.model_fn, "input_fn": text.input_fn}
        self._functions = {
            key: own_code.function(name, key) if name else ours[key] for key, name in self._names.items()
        }
        self.params = {name: about[name] for name in (*_SETTINGS, "dataset")}
        self.params.update(dataset_dir=flags.dataset_dir, batch_size=flags.batch_size, worker=0, workers=1)
        self.params.update(
            {name: getattr(flags, name) for name in _OF_TRAINING}, freeze=about.get("freeze", "")
        )
        self._for_our_input: dict[str, Any] = {}
        self.has_vocabulary = about["dataset"].get("content") == "text"
        if self.has_vocabulary:
            self.params.update(self._about_tokens())

    def model_fn(self, features: Any, labels: Any, mode: str, config: Any) -> Any:
        with users_code(
            f"The model_fn {self._names['model_fn'] or 'of the TextCNN'} failed in the mode {mode}"
        ):
            offered = {"labels": labels, "mode": mode, "params": dict(self.params), "config": config}
            spec = own_code.call(self._functions["model_fn"], features, **offered)
        if not isinstance(spec, tf.estimator.EstimatorSpec):
            raise CannotTrain(
                f"The model_fn returns {type(spec).__name__}. Return a tf.estimator.EstimatorSpec."
            )
        return spec

    def input_fn(self, mode: str, split: str) -> Any:
        with users_code(f"The input_fn {self._names['input_fn']} failed on the split {split}"):
            return own_code.call(
                self._functions["input_fn"],
                mode=mode,
                params={**self.params, **self._for_our_input, "split": split},
            )

    def batch(self, mode: str, split: str) -> tuple[Any, Any, Any]:
        """Features and labels in the default graph, and the operation that starts them."""
        given, start = self.input_fn(mode, split), tf.no_op()
        if hasattr(given, "element_spec") or hasattr(given, "_element_structure"):
            iterator = tf.data.make_initializable_iterator(given)
            given, start = iterator.get_next(), iterator.initializer
        features, labels = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
        return features, labels, start

    def placeholders(self) -> tuple[Any, dict[str, Any]]:
        """As the model_fn takes its features, and by name."""
        if not self.about["features"]:
            raise CannotTrain("The input_fn's features are not all dense tensors with a batch. Make them so.")
        made = {
            name: tf.placeholder(each["dtype"], [None, *each["shape"]], name)
            for name, each in self.about["features"].items()
        }
        return made[_BARE] if list(made) == [_BARE] else dict(made), made

    def _about_tokens(self) -> dict[str, Any]:
        try:
            count = self.vocabulary.read_bytes().rstrip(b"\n").count(b"\n") + 1
        except OSError:
            raise CannotTrain(
                f"{self.vocabulary} is missing. Copy it too, or prepare the data again."
            ) from None
        data, buckets = self.about["dataset"], self.about["oov_buckets"]
        length = self.about["max_tokens"] or data["max_tokens"]
        to_ids = partial(
            text.token_ids,
            vocabulary=self.vocabulary,
            pattern=data["token_pattern"],
            length=length,
            oov_buckets=buckets,
        )
        return {"token_ids": to_ids, "token_count": count + buckets, "max_tokens": length}
