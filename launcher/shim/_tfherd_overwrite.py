"""Keep a checkpoint while a script saves over it: TensorFlow replaces its data first, and its index after.

If the save is cut short, launcher/_keeper/cut_saves.py puts the kept files back.
"""

import functools
import glob
import os
import shutil
from contextlib import ExitStack, contextmanager, suppress
from numbers import Integral
from typing import Any, Iterator

from _tfherd_mirror import own_disk
from _tfherd_words import warn

_warn_once = functools.lru_cache(maxsize=None)(warn)


def _turn(folder: str, name: str) -> Any:
    """In some scripts every worker saves, and none may keep another's half."""
    from pathlib import Path

    from _tfherd_locks import held

    model = os.environ.get("TFHERD_MODEL_DIR")
    if model:  # in tmp/, which hosts share if they share the model, and which is no result
        return held(Path(model).with_name("tmp") / f"saving {name}.lock")
    return held(Path(folder), marks_in=Path(folder))


def _keep(prefix: str, kept: str, scratch: str) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    os.mkdir(scratch)
    shutil.copy2(f"{prefix}.index", scratch)  # a sharded saver writes it in place, so a link would not do
    for shard in glob.glob(f"{glob.escape(prefix)}.data-?????-of-?????"):
        try:
            os.link(shard, os.path.join(scratch, os.path.basename(shard)))
        except OSError:  # this file system has no hard links
            shutil.copy2(shard, scratch)
    os.rename(scratch, kept)


@contextmanager
def _keeping(prefix: str) -> Iterator[None]:
    folder, name = os.path.split(os.path.abspath(prefix))
    kept, scratch = (os.path.join(folder, f".{name}.tempstate-{ending}") for ending in ("kept", "scratch"))
    with ExitStack() as stack:
        try:
            stack.enter_context(_turn(folder, name))
            if not os.path.isdir(kept):  # or else the save before this one failed
                _keep(prefix, kept, scratch)
        except OSError as error:  # the save must go on
            shutil.rmtree(scratch, ignore_errors=True)
            _warn_once(
                f"{name} is overwritten with no backup, so a kill during the save could damage it. "
                f"The backup failed: {error.strerror}."
            )
        yield
        shutil.rmtree(scratch, ignore_errors=True)
        with suppress(OSError):
            os.rename(kept, scratch)
        shutil.rmtree(scratch, ignore_errors=True)


def _patch_saver(module: Any) -> None:
    save = module.Saver.save

    @functools.wraps(save)
    def save_keeping(
        self: Any, sess: Any, save_path: Any, global_step: Any = None, *more: Any, **named: Any
    ) -> Any:
        prefix = os.fsdecode(save_path) + (f"-{global_step}" if isinstance(global_step, Integral) else "")
        with own_disk(), _keeping(prefix) if os.path.isfile(f"{prefix}.index") else ExitStack():
            return save(self, sess, save_path, global_step, *more, **named)

    module.Saver.save = save_keeping


PATCHES = {"tensorflow.python.training.saver": _patch_saver}
