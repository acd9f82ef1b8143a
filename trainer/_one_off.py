"""The modes `testing`, `predicting` and `exporting`: one checkpoint, in one process."""

from __future__ import annotations

import argparse
import logging

from _tfherd_shared.files import write_json
from trainer._base import faults
from trainer._base.errors import CannotTrain, users_code
from trainer._base.files import make_folder
from trainer._evaluation.trained import Source, Trained
from trainer._kinds import KINDS
from trainer.export import run as export
from trainer.export.foreign import Foreign
from trainer.keras._plain_file import PlainKerasFile

log = logging.getLogger(__name__)

_FORMAT = 1


def run(flags: argparse.Namespace) -> None:
    output = make_folder(flags.output_dir, "output_dir")
    source = Source(flags)
    by_its_graph = flags.by_its_graph or flags.inputs or flags.outputs
    kind = "keras" if not source.saved else "script" if by_its_graph else source.about()["kind"]
    about = {"format": _FORMAT, "kind": kind, "checkpoint": source.name, "global_step": source.step}
    is_the_users_own = kind == "script" or source._is_a_plain_keras_file()  # so it may hold anything
    with (
        users_code(f"TensorFlow fails on {source.name}")
        if is_the_users_own
        else faults.explained(flags.dataset_dir)
    ):
        model = _load(kind, flags, source)
        if flags.mode == "testing":
            results = model.test()
            write_json(output / "evaluation.json", {**about, **results})
            named = results.get("metrics", results).items()
            scores = ", ".join(f"{name} {value:.4f}" for name, value in named if isinstance(value, float))
            log.info("%s on %d %s examples: %s", source.name, results["examples"], results["split"], scores)
        elif flags.mode == "predicting":
            write_json(output / "predictions.json", {**about, "predictions": model.predict()})
        else:
            export.export(model, output, about)
    log.info("see %s", output)


def _load(kind: str, flags: argparse.Namespace, source: Source) -> Trained:
    if source._is_a_plain_keras_file():
        return PlainKerasFile(flags, source)
    if kind == "script":
        return Foreign(flags, source)
    if kind not in KINDS:
        raise CannotTrain(f"{source.name} is of the kind {kind}, which this release lacks. Upgrade tfherd.")
    return KINDS[kind].load(flags, source)
