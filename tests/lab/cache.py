"""A lab has no internet, so what its laptop will ship is built beforehand."""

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
