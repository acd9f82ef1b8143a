"""Weights as arrays by name: out of any checkpoint, and into any session."""

from __future__ import annotations

import logging
import re
from pathlib import Path
from typing import Any, Mapping

import numpy as np
import tensorflow.compat.v1 as tf

from trainer._base.errors import CannotTrain, gist
from trainer._distributed import parts

log = logging.getLogger(__name__)

_MOST_NAMED = 20


def assign(session: Any, variables: list[Any], values: Mapping[str, Any]) -> None:
    """By feeding their initialisers, so that a ps needs no file."""
    for group in parts.by_call(session, variables):
        fed = {
            variable.initializer.inputs[1]: np.asarray(values[parts.name(variable)])[parts.place(variable)]
            for variable in group
        }
        session.run([variable.initializer for variable in group], fed)


def locate(given: str, best: bool = True) -> str:
    """The checkpoint that a prefix, one of its files, a model folder or a run folder stands for."""
    path = Path(given).expanduser()
    for folder in [path / "model", path] if path.is_dir() else []:
        for place in [folder / "best", folder] if best else [folder]:
            state = tf.train.get_checkpoint_state(str(place))
            if state:
                return str(state.model_checkpoint_path)
    prefix = re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", str(path))
    if not (Path(f"{prefix}.index").is_file() or Path(prefix).is_file()):
        raise CannotTrain(
            f"There is no checkpoint at {given}. "
            "Give the path of a checkpoint, a model folder or a run folder."
        )
    return prefix


def is_keras_file(path: Path) -> bool:
    return path.suffix.lower() in (".h5", ".hdf5")


def _misfit(name: str, shape: list[int], stored: Mapping[str, list[int]]) -> str | None:
    if stored.get(name) == shape:
        return None
    found = f"has shape {stored[name]}" if name in stored else "is missing"
    return f"{name} {found}, and should be {shape}"


class Saved:
    def __init__(self, checkpoint: str) -> None:
        self.checkpoint = checkpoint
        try:
            self._reader = tf.train.NewCheckpointReader(checkpoint)
        except tf.errors.OpError as error:
            raise self._unreadable(error) from None
        self.shapes: dict[str, list[int]] = self._reader.get_variable_to_shape_map()

    def __getitem__(self, name: str) -> Any:
        """Its moving average, if the checkpoint has one."""
        average = f"{name}/ExponentialMovingAverage"
        try:
            return self._reader.get_tensor(average if average in self.shapes else name)
        except tf.errors.OpError as error:
            raise self._unreadable(error) from None

    def misfit(self, variable: Any) -> str | None:
        return _misfit(parts.name(variable), parts.shape(variable), self.shapes)

    def load(self, session: Any, variables: list[Any]) -> None:
        for misfit in filter(None, map(self.misfit, variables)):
            raise CannotTrain(
                f"{Path(self.checkpoint).name} does not fit the model: {misfit}. "
                "Use the code that it was trained with."
            )
        assign(session, variables, {name: self[name] for name in set(map(parts.name, variables))})

    def _unreadable(self, error: Exception) -> CannotTrain:
        return CannotTrain(
            f"The checkpoint {self.checkpoint} cannot be read: {gist(error)}. "
            "Fetch or copy it again, or use another checkpoint."
        )


def finetune(session: Any, weights: list[Any], source: str, left_out: Mapping[Any, str] = {}) -> list[str]:
    """Restore what matches by name and shape, and is not `left_out` for a reason. Returns lines to tell."""
    saved = Saved(locate(source))
    name = Path(saved.checkpoint).name
    misfits = {weight: left_out.get(weight) or saved.misfit(weight) for weight in weights}
    skipped = list(dict.fromkeys(filter(None, misfits.values())))
    fitting = [weight for weight in weights if not misfits[weight]]
    if not fitting:
        examples = sorted(saved.shapes, key=lambda each: not each.endswith(("kernel", "weights")))[:1]
        raise CannotTrain(
            f"finetune: nothing in {name} matches this net. The checkpoint has names such as "
            f"{''.join(examples)}, and {skipped[0]}. Use the net that it was made with."
        )
    saved.load(session, fitting)
    restored, of_all = (len(set(map(parts.name, each))) for each in (fitting, weights))
    return told(f"restored {restored} of {of_all} variables from {name}", skipped)


def told(outcome: str, skipped: list[str]) -> list[str]:
    lines = [outcome]
    lines += [f"skipped, so it starts afresh: {misfit}" for misfit in skipped[:_MOST_NAMED]]
    lines += [f"skipped {len(skipped) - _MOST_NAMED} more"] if skipped[_MOST_NAMED:] else []
    for line in lines:
        log.info("finetune: %s", line)
    return lines
