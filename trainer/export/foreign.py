"""A checkpoint of the user's own script, by the graph that was saved with it."""

from __future__ import annotations

import argparse
import json
import re
from pathlib import Path
from typing import Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import op_def_registry

from trainer._base.errors import CannotTrain, users_code
from trainer._evaluation import arrays
from trainer._evaluation.trained import Batch, Source, Trained
from trainer.export import graphs

_MADE_UP_EXAMPLES = 16
_MOST_NAMED = 8
_OF_TRAINING = re.compile("gradients|Initializer|random_uniform|moments")
_LIKELY = {
    "inputs": ("Placeholder", "PlaceholderWithDefault", "IteratorGetNext"),
    "outputs": ("Softmax", "Sigmoid", "ArgMax", "BiasAdd", "Add"),
}


class Foreign(Trained):
    def __init__(self, flags: argparse.Namespace, source: Source) -> None:
        super().__init__(flags, source)
        meta = Path(f"{source.path}.meta")
        if not meta.is_file():
            raise CannotTrain(
                f"{meta.name} is missing. Have the script save its graph too, as a Saver does by default."
            )
        self.session = tf.Session(graph=tf.Graph(), config=self.config)
        with self.session.graph.as_default(), users_code(f"{source.name} cannot be loaded"):
            saved = tf.MetaGraphDef.FromString(meta.read_bytes())
            _make_older(saved)
            if "=" not in flags.inputs:  # as in an Estimator's graph, whose dropout has no switch
                graphs.bypass_dropout(saved.graph_def)
            tf.train.import_meta_graph(saved, clear_devices=True)
            tf.train.Saver(_saved_variables(source)).restore(self.session, str(source.path))
        self.inputs = {}
        for word in self._words("inputs"):
            name, is_switch, value = word.partition("=")
            tensor = self._tensor(name.strip(), "inputs")
            if is_switch:
                self.switches[tensor] = _value(word, value, tensor)
            else:
                self.inputs[_key(name)] = tensor
        self.outputs = {_key(name): self._tensor(name, "outputs") for name in self._words("outputs")}
        if not self.inputs:
            raise CannotTrain("--inputs names only switches. Name the model's input too.")
        self.has_real_examples = bool(flags.examples)

    def batches(self, split: str) -> Iterator[Batch]:
        inputs, truth = self._given() if self.flags.examples else (self._made_up(), None)
        rows, fixed = len(next(iter(inputs.values()))), self._fixed_batch_size()
        size = fixed or self.flags.batch_size
        if rows < (fixed or 1):
            raise CannotTrain(f"--examples has {rows} rows, and the model takes {size} at a time. Give more.")
        for start in range(0, rows - rows % (fixed or 1), size):
            part = slice(start, start + size)
            yield Batch(
                {name: value[part] for name, value in inputs.items()}, None if truth is None else truth[part]
            )

    def describe(self, folder: Path) -> dict[str, Any]:
        switches = {tensor.op.name: value.tolist() for tensor, value in self.switches.items()}
        return {"preprocessing": {"as_in": "the script", "switches": switches}, "labels": None}

    def _words(self, flag: str) -> list[str]:
        words = [word.strip() for word in getattr(self.flags, flag).split(",") if word.strip()]
        if not words:
            raise CannotTrain(f"--{flag} is missing. {self._candidates(flag)}")
        return words

    def _tensor(self, name: str, flag: str) -> Any:
        try:
            return self.session.graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
        except (KeyError, ValueError):
            raise CannotTrain(f"--{flag}: the graph has no tensor {name}. {self._candidates(flag)}") from None

    def _candidates(self, flag: str) -> str:
        operations = [
            op
            for op in self.session.graph.get_operations()
            if op.type in _LIKELY[flag]
            and op.outputs[0].dtype != tf.string
            and not _OF_TRAINING.search(op.name)
        ]
        operations = [op for op in operations if flag == "inputs" or op.outputs[0].shape.ndims]
        named = [f"{each.name} {each.shape}" for op in operations for each in op.outputs]
        likeliest = named[:_MOST_NAMED] if flag == "inputs" else named[-_MOST_NAMED:]
        return f"It may be among: {', '.join(likeliest)}."

    def _fixed_batch_size(self) -> int | None:
        sizes = [each.shape.as_list()[0] for each in self.inputs.values() if each.shape.ndims]
        return next(filter(None, sizes), None)

    def _given(self) -> tuple[dict[str, Any], Any]:
        try:
            with users_code("it cannot be read"):
                loaded = np.load(self.flags.examples)
                named = dict(loaded) if hasattr(loaded, "keys") else {"": loaded}
                truth = named.pop("labels", None)
                return arrays.fitted(named, self.inputs), truth
        except CannotTrain as problem:
            raise CannotTrain(f"--examples: {problem}") from None

    def _made_up(self) -> dict[str, Any]:
        chance, rows = np.random.RandomState(0), self._fixed_batch_size() or _MADE_UP_EXAMPLES
        made = {}
        for name, tensor in self.inputs.items():
            if tensor.dtype == tf.string or not tensor.shape[1:].is_fully_defined():
                raise CannotTrain(
                    f"{name} is {tensor.dtype.name} {tensor.shape}, so give real inputs with --examples. "
                    f"If it is a switch, give its value, as in {name}=1."
                )
            values = chance.rand(rows, *tensor.shape.as_list()[1:])
            made[name] = (values if tensor.dtype.is_floating else values.round()).astype(
                tensor.dtype.as_numpy_dtype
            )
        return made


def _make_older(saved: Any) -> None:
    """A later TensorFlow gives operations settings that 1.14 lacks. Those at their defaults can go."""
    known = op_def_registry.get_registered_ops()
    theirs = {op.name: op for op in saved.meta_info_def.stripped_op_list.op}
    for node in saved.graph_def.node:
        if node.op in known and node.op in theirs:
            ours = {attr.name for attr in known[node.op].attr}
            for attr in theirs[node.op].attr:
                if attr.name not in ours and node.attr.get(attr.name) == attr.default_value:
                    del node.attr[attr.name]


def _saved_variables(source: Source) -> list[Any]:
    """A script's Saver may have been given only some."""
    names = source.saved.shapes if source.saved else {}
    return [each for each in tf.global_variables() if each.op.name in names or each._save_slice_info]


def _key(name: str) -> str:
    name = name.strip()
    return name[:-2] if name.endswith(":0") else name


def _value(word: str, text: str, tensor: Any) -> Any:
    try:
        return np.array(json.loads(text.lower()), tensor.dtype.as_numpy_dtype)
    except (ValueError, TypeError):
        raise CannotTrain(f"--inputs: {word} will not do. Give a switch a number, true or false.") from None
