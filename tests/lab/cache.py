"""A lab has no internet, so what its laptop will ship is built beforehand."""

import os
import shutil
import subprocess
from contextlib import suppress
from functools import cache
from pathlib import Path

from launcher._store import layers as on_a_host
from tfherd._data import sample
from tfherd._runtime import layers


def fill_cache() -> None:
    shipped = layers.Layers.of("tf1.14")
    layers.archive(shipped.tfherd)
    layers.archive(shipped.runtime)
    layers.archive(layers.rsync())
    layers.archive(layers.optuna())
    layers.unpacked(shipped.tools)
    sample.mnist()


def preinstall(home: Path, runtime: str) -> None:
    """Leave a runtime in a user's `home` as an earlier run would have, without unpacking and compiling it.

    Its files are hard links into the cache, so no test may write to them. On another disk it does nothing.
    """
    layer, files = layers.Layers.of(runtime).runtime, _compiled(runtime)
    ours = home / ".tfherd"
    if (ours / "layers" / layer.id).exists() or home.stat().st_dev != files.stat().st_dev:
        return
    for folder in (ours, ours / "layers"):
        folder.mkdir(0o700, exist_ok=True)
    shutil.copytree(files, ours / "layers" / layer.id, symlinks=True, copy_function=_link)
    on_a_host.trust(ours / "runs/any", [layer.id])


@cache
def _compiled(runtime: str) -> Path:
    files = layers.unpacked(layers.Layers.of(runtime).runtime)
    importing = (
        "import tensorflow.compat.v1 as tf, tensorflow.python.debug; tf.estimator.Estimator, tf.keras.Model"
    )
    subprocess.run([files / "bin/python", "-Ic", importing], check=True, capture_output=True)
    return files


def _link(source: str, target: str) -> None:
    with suppress(FileNotFoundError):  # bytecode that another test was writing
        os.link(source, target)
