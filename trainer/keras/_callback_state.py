"""What Keras's own callbacks remember, as bytes for a checkpoint."""

from __future__ import annotations

import io
import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf

from _tfherd_shared.files import write_whole
from trainer._base.errors import CannotTrain

_FORMAT = 1
# Settings are left out, so that a changed patience counts after a restart.
_REMEMBERED = {
    "BaseLogger": ("seen", "totals"),
    "History": ("epoch", "history"),
    "EarlyStopping": ("wait", "best", "best_epoch"),
    "ReduceLROnPlateau": ("wait", "best", "cooldown_counter"),
    "ModelCheckpoint": (
        "best",
        "epochs_since_last_save",
        "_samples_seen_since_last_saving",
        "_last_batch_seen",
        "_batches_seen_since_last_saving",
    ),
    "TensorBoard": (
        "_samples_seen",
        "_samples_seen_at_last_write",
        "_total_batches_seen",
        "_total_val_batches_seen",
    ),
}


def encoded(callbacks: list[Any], own: dict[str, Any]) -> bytes:
    arrays, states = {}, {}
    for key, (callback, names) in _by_key(callbacks).items():
        states[key] = {name: getattr(callback, name) for name in names if hasattr(callback, name)}
        arrays.update(
            {f"{key} {n}": each for n, each in enumerate(getattr(callback, "best_weights", None) or ())}
        )
    about = {"format": _FORMAT, "own": own, "callbacks": states}
    file = io.BytesIO()
    np.savez(file, about=json.dumps(about, default=lambda value: np.asarray(value).tolist()), **arrays)
    return file.getvalue()


class Remembered:
    def __init__(self, content: bytes) -> None:
        self._arrays = dict(np.load(io.BytesIO(content))) if content else {}
        about = json.loads(str(self._arrays.pop("about", "{}")))
        if about.get("format", _FORMAT) != _FORMAT:
            raise CannotTrain(f"The checkpoint's callbacks have format {about['format']}. Upgrade tfherd.")
        self.own: dict[str, Any] = about.get("own", {})
        self._states: dict[str, dict[str, Any]] = about.get("callbacks", {})

    def give_to(self, callbacks: list[Any]) -> None:
        for key, (callback, _) in _by_key(callbacks).items():
            vars(callback).update(self._states.get(key, {}))
            best_weights = [value for name, value in self._arrays.items() if name.rpartition(" ")[0] == key]
            if best_weights:
                callback.best_weights = best_weights


def continue_logs(callbacks: list[Any], epoch: int) -> None:
    """A CSVLogger would begin its file anew. Rows of epochs that are to be trained again are dropped."""
    for logger in (each for each in callbacks if isinstance(each, tf.keras.callbacks.CSVLogger)):
        logger.append, path = True, Path(logger.filename)
        lines = path.read_bytes().splitlines(keepends=True) if path.is_file() else []
        while lines[1:] and int(re.sub(rb"(?s)\D.*", b"", lines[-1]) or 0) >= epoch:
            lines.pop()
        if lines:
            write_whole(path, b"".join(lines))


def _by_key(callbacks: list[Any]) -> dict[str, tuple[Any, tuple[str, ...]]]:
    """By class, score and place among its like, so that others may be added or removed."""
    found: dict[str, tuple[Any, tuple[str, ...]]] = {}
    for callback in callbacks:
        for name in [each.__name__ for each in type(callback).__mro__ if each.__name__ in _REMEMBERED][:1]:
            like = f"{name} of {getattr(callback, 'monitor', 'all')} #"
            found[f"{like}{sum(key.startswith(like) for key in found)}"] = callback, _REMEMBERED[name]
    return found
