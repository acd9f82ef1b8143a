"""Checkpoints that are whole on the chief's own disk and open from any folder."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import tensorflow.compat.v1 as tf

from trainer.errors import CannotTrain, gist
from trainer.files import write_json, write_whole

log = logging.getLogger(__name__)

_FORMAT = 1
_KEPT = 5
_START_AFRESH = "Deploy with --fresh or a new name (by hand: another --model_dir)."


class Checkpoints:
    def __init__(self, folder: Path, chief_cpu: str, about: dict[str, Any]) -> None:
        self._folder = folder
        self._about = {"format": _FORMAT, **about}
        self._variables = tf.global_variables()
        self._initialise = tf.global_variables_initializer()
        self._all_finite = [_all_finite(v) for v in self._variables if v.dtype.is_floating]
        # Left to itself a Saver runs on a ps, and the weights end up on that host's disk.
        with tf.device(chief_cpu):
            self._saver = tf.train.Saver(sharded=False, save_relative_paths=True, max_to_keep=_KEPT)
        self._meta_graph = self._saver.export_meta_graph(clear_devices=True).SerializeToString()

    def restore_or_initialise(self, session: Any) -> None:
        if not (self._folder / "checkpoint").exists():
            session.run(self._initialise)
            return
        try:
            state = tf.train.get_checkpoint_state(str(self._folder))
            if state is None:
                raise ValueError("the file `checkpoint` is damaged")
            self._check_fit(state.model_checkpoint_path)
            self._saver.restore(session, state.model_checkpoint_path)
        except (ValueError, tf.errors.NotFoundError, tf.errors.DataLossError, tf.errors.OutOfRangeError) as e:
            raise CannotTrain(
                f"The checkpoint in {self._folder} cannot be read: {gist(e)}. {_START_AFRESH}"
            ) from None
        self._saver.recover_last_checkpoints(state.all_model_checkpoint_paths)
        log.info("resuming from %s", Path(state.model_checkpoint_path).name)

    def save(self, session: Any, step: int) -> None:
        # A step's loss is from before its update, so it can be finite when the weights no longer are.
        if not all(session.run(self._all_finite)):
            raise CannotTrain(
                f"The weights hold NaN or infinity at step {step}. Lower lr, or check the data."
            )
        # The Saver would name a checkpoint in `checkpoint` before writing its graph, so write that first.
        write_json(self._folder / "trainer.json", self._about)
        write_whole(self._folder / f"model.ckpt-{step}.meta", self._meta_graph)
        self._saver.save(session, str(self._folder / "model.ckpt"), step, write_meta_graph=False)
        log.info("step %d: saved model.ckpt-%d", step, step)

    def _check_fit(self, checkpoint: str) -> None:
        saved = dict(tf.train.list_variables(checkpoint))
        for variable in self._variables:
            name, shape = variable.op.name, variable.shape.as_list()
            if saved.get(name) != shape:
                found = f"has shape {saved[name]}" if name in saved else "is missing"
                raise CannotTrain(
                    f"{checkpoint} does not fit this model: {name} {found}, and should be {shape}. "
                    f"{_START_AFRESH}"
                )


def _all_finite(variable: Any) -> Any:
    with tf.device(variable.device), tf.name_scope("finite"):
        return tf.reduce_all(tf.is_finite(variable))
