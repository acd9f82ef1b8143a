"""Keep a checkpoint while a script saves over it: TensorFlow replaces its data first, and its index after.

If the save is cut short, launcher/_keeper/cut_saves.py puts the kept files back.
"""

import fcntl
import functools
import glob
import os
import shutil
from contextlib import ExitStack, contextmanager, suppress
from numbers import Integral
from typing import Any, Iterator


def _keep(prefix: str, kept: str, scratch: str) -> None:
    shutil.rmtree(scratch, ignore_errors=True)
    os.mkdir(scratch)
    shutil.copy2(f"{prefix}.index", scratch)  # a sharded saver writes it in place, so a link would not do
    for shard in glob.glob(f"{glob.escape(prefix)}.data-?????-of-?????"):
        os.link(shard, os.path.join(scratch, os.path.basename(shard)))
    os.rename(scratch, kept)


@contextmanager
def _keeping(prefix: str) -> Iterator[None]:
    folder, name = os.path.split(os.path.abspath(prefix))
    kept, scratch = (os.path.join(folder, f".{name}.tempstate-{ending}") for ending in ("kept", "scratch"))
    # Not every file system has locks and hard links, and the save must go on without them.
    with ExitStack() as stack:
        with suppress(OSError):  # in some scripts every worker saves, and none may keep another's half
            handle = os.open(folder, os.O_RDONLY)
            stack.callback(os.close, handle)
            fcntl.flock(handle, fcntl.LOCK_EX)
            stack.callback(fcntl.flock, handle, fcntl.LOCK_UN)
        if not os.path.isdir(kept):  # or else the save before this one failed
            with suppress(OSError):
                _keep(prefix, kept, scratch)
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
        with _keeping(prefix) if os.path.isfile(f"{prefix}.index") else ExitStack():
            return save(self, sess, save_path, global_step, *more, **named)

    module.Saver.save = save_keeping


PATCHES = {"tensorflow.python.training.saver": _patch_saver}
