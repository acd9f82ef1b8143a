"""A safetensors or Keras file's arrays: named as in PyTorch, and laid out as in TensorFlow."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfherd._pretrained.origin import Origin

Arrays = dict[str, NDArray[Any]]

OF_BATCH_NORM = ("weight", "bias", "running_mean", "running_var")


@contextmanager
def safetensors(origin: Origin) -> Iterator[Any]:
    from safetensors import SafetensorError, safe_open

    try:
        with safe_open(origin.file, "numpy") as file:  # type: ignore[no-untyped-call,unused-ignore]
            yield file
    except (SafetensorError, TypeError, AttributeError) as error:  # the last two, for a type that NumPy lacks
        raise origin.refusal(
            f"cannot be read ({error}). Name a whole .safetensors file of float32 or float16, "
            "or a Keras .h5 file."
        ) from None


def of_pytorch(origin: Origin) -> Arrays:
    with safetensors(origin) as file:
        names = [name for name in list(file.keys()) if not name.endswith("num_batches_tracked")]
        arrays = {name: file.get_tensor(name) for name in names}
    return {name: each.transpose(2, 3, 1, 0) if each.ndim == 4 else each.T for name, each in arrays.items()}


def of_keras(origin: Origin) -> Arrays:
    """By their order within a layer, since releases of Keras name them differently."""
    import h5py

    by_layer: dict[str, list[NDArray[Any]]] = {}
    try:
        with h5py.File(origin.file, "r") as file:
            for layer, group in file.get("model_weights", file).items():
                names = np.asarray(group.attrs["weight_names"]).astype(str).tolist()
                is_a_model = len(names) > len(OF_BATCH_NORM)
                for name in names:
                    own = name.split("/")[-2] if is_a_model else layer
                    by_layer.setdefault(own, []).append(group[name][()])
    except (OSError, KeyError, IndexError) as error:
        raise origin.refusal(f"is not a file of Keras 2, or is damaged ({error}). Copy it again.") from None
    return {
        f"{layer}.{part}": array
        for layer, arrays in by_layer.items()
        for part, array in zip(OF_BATCH_NORM, arrays, strict=False)
    }
