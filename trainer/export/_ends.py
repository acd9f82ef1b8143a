"""Where an export begins and ends, and what every format's writer is given."""

from __future__ import annotations

from typing import Any, Callable, Iterator, NamedTuple

import tensorflow.compat.v1 as tf

from trainer._evaluation.trained import Arrays, Trained
from trainer.export import graphs

Runner = Callable[[Arrays], Arrays]
Calibration = Callable[[], Iterator[Arrays]]


class Ends(NamedTuple):
    """Tensors of the trained model's graph, by name."""

    inputs: dict[str, Any]
    outputs: dict[str, Any]

    @classmethod
    def of(cls, model: Trained, takes_text: bool) -> Ends:
        if takes_text:
            return cls(model.inputs, model.outputs)
        numbers = {name: each for name, each in model.outputs.items() if each.dtype != tf.string}
        return cls(model.numeric_inputs or model.inputs, numbers or model.outputs)

    def exported_names(self) -> tuple[dict[str, str], dict[str, str]]:
        inputs = {name: f"{graphs.input_name(each)}:0" for name, each in self.inputs.items()}
        return inputs, {name: each.name for name, each in self.outputs.items()}

    def frozen(self, model: Trained, also: list[str] | None = None) -> Any:
        """`also` are the nodes that fill its lookup tables. Without any, the tables become constants."""
        ends = [
            *(each.op.name for each in self.outputs.values()),
            *map(graphs.input_name, self.inputs.values()),
        ]
        inputs = list(self.inputs.values())
        return graphs.frozen(model.session, inputs, model.switches, ends + (also or []), bool(also))

    def runner(self, session: Any, inputs: dict[str, str], outputs: dict[str, str]) -> Runner:
        return lambda batch: session.run(outputs, {inputs[name]: value for name, value in batch.items()})

    def described(self) -> dict[str, Any]:
        """For model.json."""
        return {
            side: [
                {
                    "key": key,
                    "name": without_port(names[key]),
                    "shape": each.shape.as_list() if each.shape.ndims is not None else None,
                    "dtype": each.dtype.name,
                }
                for key, each in tensors.items()
            ]
            for side, tensors, names in zip(("inputs", "outputs"), self, self.exported_names())
        }


def without_port(name: str) -> str:
    return name[:-2] if name.endswith(":0") else name


def example_shapes(model: Trained, ends: Ends) -> dict[str, list[int]]:
    """For formats that need a fixed shape. The examples give what the graph leaves open."""
    first = model.run(next(model.batches("auto")).inputs, ends.inputs)
    return {name: [batch_size(each), *first[name].shape[1:]] for name, each in ends.inputs.items()}


def batch_size(tensor: Any) -> int:
    """That which the graph is built for, or else 1."""
    return int((tensor.shape.ndims and tensor.shape.as_list()[0]) or 1)
