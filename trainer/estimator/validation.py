"""An Estimator whose `evaluate` also keeps the best checkpoint, and leaves its scores for the chief."""

from __future__ import annotations

import json
import logging
import os
import shutil
import tempfile
import threading
from contextlib import nullcontext
from numbers import Real
from pathlib import Path
from typing import Any, Callable

import tensorflow.compat.v1 as tf

from _tfherd_shared.files import link_or_copy, write_json, write_whole
from _tfherd_shared.flag_rules import Criterion
from trainer._base.errors import check_finite
from trainer._checkpoint.saving import _is_better, note_scores
from trainer._model.interface import Metrics
from trainer._training.stopping import _Interrupted
from trainer.estimator.text import VOCABULARY

log = logging.getLogger(__name__)


def scores_of(results: dict[str, Any]) -> Metrics:
    scores = {name: float(value) for name, value in results.items() if isinstance(value, Real)}
    del scores["global_step"]
    scores["loss"] = scores.pop("average_loss", scores["loss"])
    return scores


def read(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


class Validating(tf.estimator.Estimator):  # type: ignore[misc]
    def __init__(self, model_fn: Any, config: Any, about: dict[str, Any], vocabulary: Path | None) -> None:
        super().__init__(model_fn, config=config)
        self.folder, self._about, self._vocabulary = Path(self.model_dir), about, vocabulary
        self.latest_scores = Path(self.eval_dir(), "latest.json")
        self.busy = threading.RLock()
        self._is_stopped: Callable[[], bool] = lambda: False
        self._timed: Callable[[], Any] = nullcontext
        self._criterion = Criterion.parse("loss")

    def _assert_members_are_not_overridden(self) -> None:
        """train_and_evaluate gives a checkpoint's path only after its evaluation, when it may be gone."""

    def eval_dir(self, name: str | None = None) -> str:
        return os.path.join(self.model_dir, "validation")

    def _evaluate_run(self, *, eval_dict: dict[str, Any], **others: Any) -> Any:
        """So that the event files, by which a sweep judges, have the loss that `scores_of` gives."""
        loss = eval_dict.get("average_loss", eval_dict["loss"])
        return super()._evaluate_run(eval_dict={**eval_dict, "loss": loss}, **others)

    def evaluate(
        self,
        input_fn: Any,
        steps: Any = None,
        hooks: Any = None,
        checkpoint_path: Any = None,
        name: Any = None,
    ) -> Any:
        """Of the newest checkpoint, and only once. It is held aside, since the chief deletes old ones."""
        aside = tempfile.TemporaryDirectory
        with self.busy, self._timed(), aside(".tempstate", "validating", self.folder) as held:
            checkpoint, earlier = Path(self.latest_checkpoint()), read(self.latest_scores)
            identity = f"{checkpoint.name} {Path(f'{checkpoint}.index').stat().st_mtime_ns}"
            if earlier.get("checkpoint") == identity:
                return {**earlier["scores"], "global_step": earlier["global_step"]}
            for file in self.folder.glob(f"{checkpoint.name}.*"):
                link_or_copy(file, Path(held, file.name))
            alive = _Alive(held, lambda: self._is_stopped())
            try:
                results = super().evaluate(
                    input_fn, steps, [*(hooks or []), alive], f"{held}/{checkpoint.name}"
                )
            except _Interrupted:  # a stop does not wait for it
                return {"global_step": int(checkpoint.name.rpartition("-")[2])}
            step, scores = int(results["global_step"]), scores_of(results)
            check_finite("validation loss", scores["loss"], step)
            self._offer(Path(held, checkpoint.name), step, scores)
            write_json(self.latest_scores, {"checkpoint": identity, "global_step": step, "scores": scores})
            return results

    def write_description(self, folder: Path) -> None:
        if self._vocabulary:
            write_whole(folder / VOCABULARY, self._vocabulary.read_bytes())
        write_json(folder / "trainer.json", self._about)

    def _best_step(self) -> int:
        return int(read(self.folder / "best/scores.json").get("global_step", 0))

    def _offer(self, checkpoint: Path, step: int, scores: Metrics) -> None:
        best, loss = self.folder / "best", scores["loss"]
        earlier = read(best / "val_loss.json")
        # Losses on other data cannot be compared.
        is_comparable = earlier.get("dataset") == self._about["dataset"]
        of_the_best = {**earlier.get("scores", {}), "loss": earlier["val_loss"]} if is_comparable else {}
        if not _is_better(self._criterion, scores, of_the_best):
            return
        best.mkdir(exist_ok=True)
        for file in checkpoint.parent.iterdir():
            shutil.move(str(file), best / file.name)
        self.write_description(best)
        write_whole(best / "checkpoint", f'model_checkpoint_path: "{checkpoint.name}"\n'.encode())
        write_json(
            best / "val_loss.json", {"val_loss": loss, "scores": scores, "dataset": self._about["dataset"]}
        )
        note_scores(best, step, scores)
        for file in best.glob("model.ckpt-*"):
            if not file.name.startswith(f"{checkpoint.name}."):
                file.unlink()
        log.info("step %d: the best so far, kept as best/%s", step, checkpoint.name)


class _Alive(tf.train.SessionRunHook):  # type: ignore[misc]
    """The keeper takes any write in the model's folder for progress."""

    def __init__(self, path: str, is_stopped: Callable[[], bool]) -> None:
        self._path, self._is_stopped = path, is_stopped

    def after_run(self, context: Any, values: Any) -> None:
        os.utime(self._path)
        if self._is_stopped():
            raise _Interrupted
