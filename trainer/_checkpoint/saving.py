"""Checkpoints that are whole on the chief's own disk and open from any folder."""

from __future__ import annotations

import json
import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from _tfherd_shared.files import write_json, write_whole
from _tfherd_shared.flag_rules import Criterion
from trainer._base.errors import START_AFRESH, CannotTrain, Diverged, gist
from trainer._distributed import parts
from trainer._model.interface import Metrics, Validation
from trainer._model.weights import Saved, assign

log = logging.getLogger(__name__)

FORMAT = 1
KEPT = 5
_BY_LOSS = Criterion("loss", True)


class _Saver(tf.train.Saver):  # type: ignore[misc]
    def export_meta_graph(self, filename: str | None = None, **options: Any) -> Any:
        """Without devices, so that it opens anywhere. `clear_devices` fails on an Estimator's graph."""
        meta_graph = super().export_meta_graph(**options)
        for node in meta_graph.graph_def.node:
            node.ClearField("device")
        if filename:
            write_whole(Path(filename), meta_graph.SerializeToString())
        return meta_graph


def pinned_saver(cpu: str, kept: int) -> Any:
    """Left to itself a Saver runs on a ps, and the weights end up on that host's disk."""
    with tf.device(cpu):
        return _Saver(sharded=False, save_relative_paths=True, max_to_keep=kept)


class _Series:
    """The newest few checkpoints of the default graph's variables, in one folder."""

    def __init__(self, folder: Path, cpu: str, about: dict[str, Any], kept: int) -> None:
        self._folder, self._cpu = folder, cpu
        self._about = {"format": FORMAT, **about}
        self._saver = pinned_saver(cpu, kept)
        self.meta_graph = self._saver.export_meta_graph().SerializeToString()

    def _newest(self) -> str | None:
        if not (self._folder / "checkpoint").exists():
            return None
        state = tf.train.get_checkpoint_state(str(self._folder))
        if state is None:
            raise ValueError("the file `checkpoint` is damaged")
        self._saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        return str(state.model_checkpoint_path)

    def _write(self, session: Any, step: int) -> None:
        self._folder.mkdir(exist_ok=True)
        # The Saver would name a checkpoint in `checkpoint` before writing its graph, so write that first.
        write_json(self._folder / "trainer.json", self._about)
        write_whole(self._folder / f"model.ckpt-{step}.meta", self.meta_graph)
        self._saver.save(session, str(self._folder / "model.ckpt"), step, write_meta_graph=False)


class Checkpoints(_Series):
    """All that a resume needs."""

    def __init__(self, folder: Path, chief_cpu: str, about: dict[str, Any]) -> None:
        self._variables = tf.global_variables()
        self._all_finite = [_all_finite(v) for v in self._variables if v.dtype.is_floating]
        super().__init__(folder, chief_cpu, about, KEPT)

    def restore(self, session: Any, optional: list[Any]) -> bool:
        """False if there is nothing to resume from. What is `optional` and was not saved starts afresh."""
        try:
            checkpoint = self._newest()
            if checkpoint is None:
                return False
            _restorer(checkpoint, self._saver, self._cpu, self._variables, optional)(session, checkpoint)
        except (ValueError, tf.errors.NotFoundError, tf.errors.DataLossError, tf.errors.OutOfRangeError) as e:
            raise CannotTrain(
                f"The checkpoint in {self._folder} cannot be read: {gist(e)}. {START_AFRESH}"
            ) from None
        log.info("resuming from %s", Path(checkpoint).name)
        return True

    def save(self, session: Any, step: int) -> None:
        # A step's loss is from before its update, so it can be finite when the weights no longer are.
        if not all(session.run(self._all_finite)):
            raise Diverged(f"The weights hold NaN or infinity at step {step}.")
        self._write(session, step)
        log.info("step %d: saved model.ckpt-%d", step, step)


class Best(_Series):
    """The very weights that validated best, with the graph for inference, and without the optimizer."""

    def __init__(
        self, folder: Path, validation: Validation, about: dict[str, Any], _criterion: Criterion = _BY_LOSS
    ) -> None:
        self._criterion = _criterion
        self._validation, self._session = validation, validation.session
        with self._session.graph.as_default():
            # The loss is in the checkpoint, so that no crash can part the two.
            self._marks = [
                tf.train.create_global_step(),
                tf.Variable(0.0, False, name="val_loss", dtype="float64"),
            ]
            super().__init__(folder, "/device:CPU:0", about, 1)
        self._step = 0
        self._scores: Metrics = {}
        with suppress(CannotTrain, OSError, ValueError):  # then the next validation replaces it
            checkpoint = self._newest()
            # Losses on other data cannot be compared.
            if checkpoint and json.loads((folder / "trainer.json").read_bytes()) == self._about:
                saved = Saved(checkpoint)
                self._step = int(saved["global_step"])
                self._scores = {**_noted_scores(folder, self._step), "loss": float(saved["val_loss"])}

    def offer(self, step: int, epoch: int, loss: float, scores: Metrics | None = None) -> None:
        scores = scores or {"loss": loss}
        if _is_better(self._criterion, scores, self._scores):
            self._step, self._scores = step, scores
            self._validation.keep(self._folder.parent, epoch, loss)
            assign(self._session, self._marks, {"global_step": step, "val_loss": loss})
            self._write(self._session, step)
            note_scores(self._folder, step, scores)
            log.info("step %d: the best so far, kept as best/model.ckpt-%d", step, step)


def note_scores(best: Path, step: int, scores: Metrics) -> None:
    """For those who cannot open a checkpoint, such as `tfherd ls`."""
    metrics = {f"val_{name}": float(value) for name, value in scores.items()}
    write_json(best / "scores.json", {"format": FORMAT, "global_step": step, "metrics": metrics})


def _noted_scores(best: Path, step: int) -> Metrics:
    """Empty if they are not of that step."""
    with suppress(OSError, ValueError):
        noted = json.loads((best / "scores.json").read_bytes())
        if noted["global_step"] == step:
            return {name[len("val_") :]: value for name, value in noted["metrics"].items()}
    return {}


def _is_better(criterion: Criterion, scores: Metrics, best: Metrics) -> bool:
    _check_score(criterion, scores)
    return criterion.rank(scores) < criterion.rank(best)


def _check_score(criterion: Criterion, scores: Metrics) -> None:
    if criterion.score not in scores:
        raise CannotTrain(f"best_by: validation has no {criterion.score}. Choose from: {', '.join(scores)}.")


def _restorer(checkpoint: str, saver: Any, cpu: str, variables: list[Any], optional: list[Any]) -> Any:
    """Like the saver's `restore`, but what is `optional` and not in the checkpoint starts afresh."""
    saved = dict(tf.train.list_variables(checkpoint))
    new = {variable.op.name: variable for variable in optional if parts.name(variable) not in saved}
    needed = [variable for variable in variables if variable.op.name not in new]
    check_fit(checkpoint, needed)
    if not new:
        return saver.restore
    with tf.device(cpu):
        of_the_rest = tf.train.Saver(needed + tf.get_collection(tf.GraphKeys.SAVEABLE_OBJECTS))

    def restore(session: Any, path: str) -> None:
        of_the_rest.restore(session, path)
        session.run([variable.initializer for variable in new.values()])

    return restore


def check_fit(checkpoint: str, variables: list[Any]) -> None:
    for misfit in filter(None, map(Saved(checkpoint).misfit, variables)):
        raise CannotTrain(f"{checkpoint} does not fit this model: {misfit}. {START_AFRESH}")


def _all_finite(variable: Any) -> Any:
    with tf.device(variable.device), tf.name_scope("finite"):
        return tf.reduce_all(tf.is_finite(variable))
