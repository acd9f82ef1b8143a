"""The flag `pretrained`: weights that the laptop has converted, and the conventions that they expect.

Conventions are preprocessing, padding and the like. Every later checkpoint keeps them.
"""

from __future__ import annotations

import argparse
import json
import logging
import zipfile
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping

import numpy as np

from trainer._base.errors import CannotTrain
from trainer._distributed import parts
from trainer._model import weights

log = logging.getLogger(__name__)

HEAD = "logits/"
_FORMAT = 1
_BY_HAND = (
    "If you run the trainer by hand, give --pretrained the weights.npz that `tfherd build JOB` prints, "
    "with its trainer.json beside it."
)
_followed: list[Mapping[str, Any]] = [{}]


def conventions_of(flags: argparse.Namespace) -> dict[str, Any]:
    """Only the chief need have the first weights, so the laptop tells them to all tasks by a flag."""
    if flags.conventions:
        try:
            return dict(json.loads(flags.conventions))
        except (ValueError, TypeError):
            raise CannotTrain("--conventions is not a JSON object. Copy it from a trainer.json.") from None
    if Path(flags.model_dir, "checkpoint").exists():
        return _beside(Path(flags.model_dir, "checkpoint"))
    if flags.pretrained:
        found = _beside(Path(flags.pretrained).expanduser())
        if not found:
            raise CannotTrain(f"--pretrained is {flags.pretrained}. {_BY_HAND}")
        return found
    with suppress(CannotTrain):  # the chief tells of that
        return _beside(Path(weights.locate(flags.finetune))) if flags.finetune else {}
    return {}


def _beside(file: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError, AttributeError):
        return dict(json.loads(file.with_name("trainer.json").read_bytes()).get("conventions", {}))
    return {}


@contextmanager
def following(conventions: Mapping[str, Any]) -> Iterator[None]:
    """For the layers that are built in this block."""
    _followed.append(conventions)
    try:
        yield
    finally:
        _followed.pop()


def followed() -> Mapping[str, Any]:
    return _followed[-1]


def read(path: str) -> dict[str, Any]:
    try:
        with np.load(Path(path).expanduser()) as file:
            arrays = dict(file)
        if arrays.pop("format") != _FORMAT:
            raise CannotTrain(f"{path} has a newer format. Upgrade tfherd.")
    except (OSError, ValueError, KeyError, TypeError, AttributeError, zipfile.BadZipFile):
        raise CannotTrain(f"The pretrained weights {path} cannot be read. {_BY_HAND}") from None
    return arrays


def load(
    session: Any,
    variables: list[Any],
    arrays: dict[str, Any],
    is_backbone: Callable[[str], bool],
    source: str,
) -> list[Any]:
    """All of the backbone, or nothing; and the publisher's head if it fits. Returns the variables loaded."""
    own = {variable: parts.name(variable).partition("/")[2] for variable in variables}
    shapes = {name: list(array.shape) for name, array in arrays.items()}

    def misfit(variable: Any) -> str | None:
        return weights._misfit(own[variable], parts.shape(variable), shapes)

    backbone = [each for each in variables if is_backbone(parts.name(each))]
    unused = sorted(name for name in arrays.keys() - set(own.values()) if not name.startswith(HEAD))
    for problem in filter(None, [*map(misfit, backbone), *(f"the net has no {name}" for name in unused)]):
        raise CannotTrain(
            f"pretrained: {source} does not fit this net: {problem}. "
            "Set pretrained to weights that were made for this net."
        )
    head = [each for each in variables if own[each].startswith(HEAD) and own[each] in arrays]
    loaded = backbone + ([] if any(map(misfit, head)) else head)
    weights.assign(session, loaded, {parts.name(each): arrays[own[each]] for each in loaded})
    return loaded


def told(conventions: Mapping[str, Any], outcome: str) -> list[str]:
    lines = [f"from {conventions['source']}; licence: {conventions['licence']}", outcome]
    for line in lines:
        log.info("pretrained: %s", line)
    return lines
