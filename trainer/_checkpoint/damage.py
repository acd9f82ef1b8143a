"""What a kill, a full disk or a power cut may leave in the model's folder."""

from __future__ import annotations

import logging
from contextlib import suppress
from pathlib import Path

import tensorflow.compat.v1 as tf

from _tfherd_shared.checkpoints import damaged_at_the_end

log = logging.getLogger(__name__)


def remove_unfinished(folder: Path) -> None:
    for path in [*folder.glob("*.tempstate*"), *folder.glob("best/*.tempstate*")]:
        if path.is_file():
            path.unlink()


def fall_back(folder: Path) -> dict[str, list[str]]:
    """Have the list of checkpoints begin with one that can be read. Returns what the user should be told."""
    if not (folder / "checkpoint").exists():
        return {}
    listed = _listed(folder)
    names = listed or sorted((each.stem for each in folder.glob("model.ckpt-*.index")), key=_step)
    damaged = [Path(each).name for each in damaged_at_the_end([str(folder / name) for name in names])]
    whole = names[: len(names) - len(damaged)]
    if not whole or (listed and not damaged):
        return {}
    tf.train.update_checkpoint_state(str(folder), whole[-1], whole)
    for part in (part for name in damaged for part in folder.glob(f"{name}.*")):
        with suppress(FileNotFoundError):
            part.rename(part.with_name(f"damaged-{part.name}.bad"))
    warning = (
        f"{' and '.join(damaged) or 'The file `checkpoint`'} is damaged, so the run resumed from {whole[-1]}."
    )
    log.warning("warning: %s", warning)
    return {"warnings": [warning]}


def _listed(folder: Path) -> list[str]:
    """Oldest first."""
    with suppress(ValueError):
        state = tf.train.get_checkpoint_state(str(folder))
        if state:
            newest_first = [state.model_checkpoint_path, *reversed(state.all_model_checkpoint_paths)]
            return list(dict.fromkeys(Path(each).name for each in newest_first))[::-1]
    return []


def _step(name: str) -> int:
    digits = name.rpartition("-")[2]
    return int(digits) if digits.isdecimal() else 0
