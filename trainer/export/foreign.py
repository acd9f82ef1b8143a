"""A checkpoint of the user's own script, by the graph that was saved with it."""

from __future__ import annotations

import argparse
import importlib
import json
import os
import re
from pathlib import Path
from typing import Any, Iterator

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import op_def_registry

from trainer._base.errors import CannotTrain, users_code
from trainer._evaluation.given_examples import GivenExamples
from trainer._evaluation.trained import Batch, Source, Trained
from trainer.export import graphs
from trainer.export._ends import without_port

_MOST_NAMED = 8
_OF_TRAINING = re.compile("gradients|Initializer|random_uniform|moments")
_LIKELY = {
    "inputs": ("Placeholder", "PlaceholderWithDefault", "IteratorGetNext"),
    "outputs": ("Softmax", "Sigmoid", "ArgMax", "BiasAdd", "Add"),
}


class Foreign(Trained):
    _has_table_files = False

    def __init__(self, flags: argparse.Namespace, source: Source) -> None:
        super().__init__(flags, source)
        self.session = tf.Session(graph=tf.Graph(), config=self.config)
        with self.session.graph.as_default(), users_code(f"{source.name} cannot be loaded"):
            saved = _saved_graph(source)
            if "=" not in flags.inputs:  # as in an Estimator's graph, whose dropout has no switch
                graphs.bypass_dropout(saved.graph_def)
            # Its own saver knows of renamed variables and of tables, which a new one would not.
            saver = tf.train.import_meta_graph(saved, clear_devices=True)
            saver = saver if saved.HasField("saver_def") else tf.train.Saver(_saved_variables(source))
            saver.restore(self.session, str(source.path))
            self._fill_tables()
        self.inputs = {}
        for word in self._words("inputs"):
            name, is_switch, value = word.partition("=")
            tensor = self._tensor(name.strip(), "inputs")
            if is_switch:
                self.switches[tensor] = _value(word, value, tensor)
            else:
                self.inputs[_key(name)] = tensor
        self.outputs = {_key(name): self._tensor(name, "outputs") for name in self._words("outputs")}
        for name, tensor in self.inputs.items():
            if tensor.shape.ndims == 0:
                raise CannotTrain(
                    f"--inputs: {name} is one value, and no batch. If it is a switch, write {name}=VALUE."
                )
        if not self.inputs:
            raise CannotTrain("--inputs names only switches. Name the model's input too.")
        self.has_real_examples = bool(flags.examples)

    def batches(self, split: str) -> Iterator[Batch]:
        return GivenExamples(self.flags, self.inputs).batches()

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

    def _fill_tables(self) -> None:
        """A vocabulary file may since have moved to the checkpoint's side."""
        graph, fed = self.session.graph, {}
        for op in (op for op in graph.get_operations() if op.type.startswith("InitializeTableFromTextFile")):
            named = Path(os.fsdecode(self.session.run(op.inputs[1])))
            found = next(filter(Path.is_file, (named, self.source.path.with_name(named.name))), None)
            if not found:
                raise CannotTrain(
                    f"A lookup table is filled from {named}, which this host lacks. Put {named.name} beside "
                    "the checkpoint."
                )
            fed[op.inputs[1]] = str(found)
        self.session.run(graph.get_collection(tf.GraphKeys.TABLE_INITIALIZERS), fed)


def _saved_graph(source: Source) -> Any:
    """Many scripts write the graph only with their first checkpoint."""
    metas = [Path(f"{source.path}.meta"), *sorted(source.path.parent.glob("*.meta"), reverse=True)]
    meta = next(filter(Path.is_file, metas), None)
    if not meta:
        raise CannotTrain(
            f"{metas[0].name} is missing. Have the script save its graph too, as a Saver does by default."
        )
    saved = tf.MetaGraphDef.FromString(meta.read_bytes())
    if not saved.graph_def.node:
        raise CannotTrain(f"{meta.name} is empty or damaged. Copy it again.")
    known = {
        *op_def_registry.get_registered_ops(),
        *(x.signature.name for x in saved.graph_def.library.function),
    }
    if any(node.op not in known for node in saved.graph_def.node):
        contrib = importlib.import_module("tensorflow.contrib")  # which registers its operations
        dir(contrib.image), dir(contrib.resampler)
    _make_older(saved)
    return saved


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
    return without_port(name.strip())


def _value(word: str, text: str, tensor: Any) -> Any:
    try:
        return np.array(json.loads(text.lower()), tensor.dtype.as_numpy_dtype)
    except (ValueError, TypeError):
        raise CannotTrain(f"--inputs: {word} will not do. Give a switch a number, true or false.") from None
