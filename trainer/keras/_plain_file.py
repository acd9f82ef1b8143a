"""A user's own .h5 file, as tf.keras or Keras 2.2 saved it, to test, predict with and export."""

from __future__ import annotations

import argparse
import json
import re
from copy import deepcopy
from pathlib import Path
from typing import Any, Callable, Iterator, TypeVar

import tensorflow.compat.v1 as tf

from trainer._base import own_code
from trainer._base.errors import CannotTrain, users_code
from trainer._data import dataset
from trainer._evaluation import arrays
from trainer._evaluation.given_examples import GivenExamples
from trainer._evaluation.trained import Batch, Source, Trained
from trainer.keras import _keras_2_2, single
from trainer.keras._definitions import Definitions
from trainer.keras.batches import Batches, Rows
from trainer.keras.trained import TrainedKeras

_UNKNOWN = re.compile(r"Unknown [a-z_ ]+: ?(\w+)|name '(\w+)' is not defined")
# Settings that a later Keras writes, with the values at which they change nothing.
_LATER = {"ragged": False, "groups": 1, "keepdims": False, "synchronized": False, "ignore_class": None}
_LATER_NAMES = {"Functional": "Model", "HeNormal": "he_normal", "HeUniform": "he_uniform"}
_T = TypeVar("_T")


class PlainKerasFile(TrainedKeras):
    def __init__(self, flags: argparse.Namespace, source: Source) -> None:
        Trained.__init__(self, flags, source)
        self._about = {"dataset": (flags.dataset_dir and dataset.described(self.folder)) or {}}
        self._objects: dict[str, Any] = {}
        self._definitions = Definitions(Path(flags.code_dir).absolute())
        self._use(single.Single("", self._about["dataset"], self.config, flags.seed, self._load))
        self._given = GivenExamples(flags, self.inputs)
        self._input_fn = "" if flags.examples else flags.input_fn
        self.has_real_examples = bool(flags.examples or flags.input_fn)
        if self._input_fn:
            self._batches = Batches(self._input_fn, flags, self._single.model)

    def batches(self, split: str) -> Iterator[Batch]:
        return super().batches(split) if self._input_fn else self._given.batches()

    def describe(self, folder: Path) -> dict[str, Any]:
        return {**super().describe(folder), "preprocessing": {"as_in": self._input_fn or "the script"}}

    def test(self) -> dict[str, Any]:
        if self._input_fn:
            return super().test()
        batches = list(self._given.batches()) if self.flags.examples else []
        if not batches or batches[0].truth is None:
            raise CannotTrain(
                f"There is no data to score {self.source.name} on. Add --examples FILE.npz, with the "
                "model's inputs and an array named labels; or give the job an input_fn."
            )
        rows = [Rows(inputs, self._targets(truth), {}) for inputs, truth in batches]
        return self._scored("given", rows, sum(each.size for each in rows))

    def _targets(self, labels: Any) -> dict[str, Any]:
        """Class numbers will do for a loss that wants them one-hot."""
        output, *others = self.outputs.values()
        if others:
            raise CannotTrain(
                f"{self.source.name} has several outputs. To score it, give the job an input_fn."
            )
        loss = self._single.model.loss_functions[0]
        wants_one_hot = "categorical_crossentropy" in (getattr(loss, "name", ""), self._single.model.loss)
        one_hot = wants_one_hot and labels.size == len(labels)
        given = tf.keras.utils.to_categorical(labels, int(output.shape[-1])) if one_hot else labels
        return arrays.by_name(given, list(self.outputs))

    def _load(self) -> Any:
        import h5py  # a Python of the user's own may lack it, and other kinds do without

        name = self.source.name
        with users_code(f"{name} is not a Keras file, or is damaged"), h5py.File(
            self.source.path, "r"
        ) as file:
            texts = (file.attrs.get(key, "null") for key in ("model_config", "training_config"))
            config, training = (json.loads(tf.compat.as_str(text), object_hook=_older) for text in texts)
            version = tf.compat.as_str(file.attrs.get("keras_version", ""))
        if version.startswith("3."):
            raise CannotTrain(
                f"{name} is from Keras {version}, whose files 1.14 cannot read. Save it with Keras 2."
            )
        if not (config or self.flags.model_fn):
            raise CannotTrain(
                f"{name} has only weights. Save it with model.save, or give the job a model_fn to build it."
            )
        _keras_2_2.let_keras_mean_tf_keras()
        self._is_of_keras_2_2 = _keras_2_2.wrote(version)
        if self.flags.custom_objects_fn:
            function = own_code.function(self.flags.custom_objects_fn, "custom_objects_fn")
            with users_code("The custom_objects_fn failed"):
                self._objects.update(function())
        named = set(re.findall(r'"(?:class_name|\w*activation)": "(\w+)"', json.dumps(config)))
        named |= set(re.findall(r"\w+", json.dumps(training))) if self.flags.mode == "testing" else set()
        for own in sorted((named & self._definitions.own()) - self._objects.keys()):
            self._objects[own] = self._definitions.find(own)
        with tf.keras.backend.learning_phase_scope(0):
            if not config:
                model = single.build(self.flags.model_fn, self._about["dataset"], training=False)
            else:
                # A copy for each try, since Keras takes a config apart as it reads it.
                model = self._with_custom_objects(lambda: tf.keras.models.model_from_config(deepcopy(config)))
            if not model.inputs:
                raise CannotTrain(
                    f"{name} does not give its input's shape. Give its first layer an input_shape."
                )
            with users_code(f"The weights of {name} do not fit the model"):
                model.load_weights(str(self.source.path))
            if config:
                self._with_custom_objects(lambda: self._compile(model, training))
        return model

    def _compile(self, model: Any, training: dict[str, Any] | None) -> None:
        """Only a score needs the file's loss and metrics, and nothing needs its optimizer."""
        if self.flags.mode != "testing":
            model.compile("sgd", "mse")
        elif not training:
            raise CannotTrain(
                f"{self.source.name} has no loss to score it by. Compile the model before saving."
            )
        else:
            named = {key: _callable(training.get(key)) for key in ("loss", "metrics", "weighted_metrics")}
            model.compile("sgd", loss_weights=training.get("loss_weights"), **named)

    def _with_custom_objects(self, work: Callable[[], _T]) -> _T:
        """Keras names one unknown object at a time."""
        with users_code(f"Keras 1.14 cannot load {self.source.name}"):
            while True:
                try:
                    adapt = _keras_2_2.adapted if self._is_of_keras_2_2 else lambda each: each
                    with tf.keras.utils.custom_object_scope({x: adapt(y) for x, y in self._objects.items()}):
                        return work()
                except (ValueError, NameError) as error:
                    unknown = _UNKNOWN.search(str(error))
                    name = unknown and (unknown[1] or unknown[2])
                    if not name or name in self._objects:
                        raise
                self._objects[name] = self._definitions.find(name)
                if self._objects[name] is None:
                    raise CannotTrain(
                        f"{self.source.name} uses {name}, which is neither in Keras 1.14 nor at the top "
                        "level of a file in the job's code. Add it there, or give args.custom_objects_fn."
                    )


def _older(entry: dict[str, Any]) -> Any:
    if entry.get("class_name") == "function":
        return entry["config"]
    if isinstance(entry.get("class_name"), str):  # a registered class is called Package>Name
        entry["class_name"] = _LATER_NAMES.get(entry["class_name"], entry["class_name"].rpartition(">")[2])
    return {key: value for key, value in entry.items() if key not in _LATER or value != _LATER[key]}


def _callable(named: Any) -> Any:
    """A loss or metric as compile takes it. A later Keras saves a function as the object that wraps it."""
    if isinstance(named, list):
        return list(map(_callable, named))
    if isinstance(named, dict) and "class_name" not in named:
        return {key: _callable(value) for key, value in named.items()}
    if isinstance(named, dict) and "fn" in named["config"]:
        return named["config"]["fn"]
    if isinstance(named, dict):
        return (tf.keras.losses if "reduction" in named["config"] else tf.keras.metrics).get(named)
    return named
