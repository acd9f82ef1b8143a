"""Whether an export answers as its checkpoint does. Each function returns model.json's `check`."""

from __future__ import annotations

from typing import Any

import numpy as np

from trainer._base.errors import CannotTrain
from trainer._evaluation.trained import Arrays, Trained
from trainer.export import _detection

_MOST_DIFFERENCE = 1e-4


def exactly(model: Trained, expected: Arrays, found: Arrays, truth: list[Any]) -> dict[str, Any]:
    check = _check(model, expected, found)
    if not check["difference"] <= _MOST_DIFFERENCE:
        raise CannotTrain(
            f"Its outputs differ from the checkpoint's by {check['difference']:.2g}, and "
            f"{_MOST_DIFFERENCE:g} is allowed. Is dropout or BatchNorm still as in training?"
        )
    return check


def roughly(model: Trained, expected: Arrays, found: Arrays, truth: list[Any]) -> dict[str, Any]:
    """By its score if the examples give one, else by the mean error as a share of the outputs' range."""
    check = _check(model, expected, found)
    errors = [np.abs(found[name] - value).mean() / (np.ptp(value) or 1) for name, value in expected.items()]
    check["mean_error"] = lost = float(np.max(errors))
    finding = f"Its mean error is {lost:.1%} of the outputs' range"
    for name, before in (model.score(expected, truth) if truth else {}).items():
        after = model.score(found, truth)[name]
        check.update({"metric": name, "checkpoint": before, "export": after})
        lost, finding = before - after, f"Its {name} is {after:.1%}, and the checkpoint's is {before:.1%}"
    _within_tolerance(model, lost, finding)
    return check


def _decoded(model: Any, expected: Arrays, found: Arrays, truth: list[Any], is_exact: bool) -> dict[str, Any]:
    """Its boxes against those that we decode from the checkpoint's outputs."""
    ours, theirs = model._net.detections(expected), _detection.detections(found)
    before, after = (model._score(each, truth)["mAP"] for each in (ours, theirs))
    differences = [
        np.abs(np.c_[other.boxes, other.labels, other.scores] - [*one.boxes[0], one.labels[0], one.scores[0]])
        .max(axis=1)
        .min(initial=1)
        for one, other in zip(ours, theirs)
        if len(one.scores)
    ]
    check = {"examples": len(truth), "real": True, "difference": float(max(differences, default=0))}
    if is_exact and not check["difference"] <= _MOST_DIFFERENCE:
        raise CannotTrain(f"Its best box differs from the checkpoint's by {check['difference']:.2g}.")
    _within_tolerance(model, before - after, f"Its mAP is {after:.1%}, and the checkpoint's is {before:.1%}")
    return {**check, "metric": "mAP", "checkpoint": before, "export": after}


def _within_tolerance(model: Trained, lost: float, finding: str) -> None:
    if not lost <= model.flags.tolerance:
        raise CannotTrain(
            f"{finding}. Calibrate on more --samples, or accept that with a larger --tolerance."
        )


def _check(model: Trained, expected: Arrays, found: Arrays) -> dict[str, Any]:
    differences = []
    for name, value in expected.items():
        if found[name].shape != value.shape:
            raise CannotTrain(
                f"Its {name} has the shape {found[name].shape}, and the checkpoint's {value.shape}."
            )
        if value.dtype.kind == "f":  # float32 cannot hold large values to four places
            differences.append((np.abs(found[name] - value) / np.maximum(1, np.abs(value))).max(initial=0))
        else:
            differences.append(float((found[name] != value).any()))
    examples = len(next(iter(expected.values())))
    return {"examples": examples, "real": model.has_real_examples, "difference": float(np.max(differences))}
