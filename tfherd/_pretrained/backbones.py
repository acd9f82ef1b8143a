"""A publisher's weights for pictures, under our variables' names. The trainer checks the shapes."""

from itertools import pairwise

import numpy as np

from _tfherd_shared.records import Document
from tfherd._pretrained import files, namings
from tfherd._pretrained.files import OF_BATCH_NORM, Arrays
from tfherd._pretrained.namings import HEAD, Naming
from tfherd._pretrained.origin import Origin

ON_THE_HUB = ["config.json", "preprocessor_config.json"]
_OUR_EPSILON = 1e-5  # as in trainer/nets/_layers.py
_OUR_BATCH_NORM = ("gamma", "beta", "moving_mean", "moving_variance")
_NOT_IN_A_DETECTOR = ("conv2/", "norm2/", f"{HEAD}/")


def convert(origin: Origin, net: str) -> tuple[Arrays, Document]:
    """The arrays, and their conventions."""
    is_keras, backbone = origin.file.suffix.lower() in (".h5", ".hdf5"), net.removeprefix("ssd_")
    known = namings.of_keras(backbone) if is_keras else namings.of_safetensors(backbone)
    if not known:
        raise origin.refusal(f"is a Keras file, and Keras publishes no {net}. Name a safetensors file.")
    theirs = files.of_keras(origin) if is_keras else files.of_pytorch(origin)
    naming = max(known, key=lambda each: sum(f"{name}.weight" in theirs for name in each.layers.values()))
    config = {} if is_keras else origin.beside("config.json")
    try:
        if naming.architecture and config.get("architecture", naming.architecture) != naming.architecture:
            raise ValueError(f"it is a {config['architecture']}")
        ours = _renamed(theirs, naming)
        if net == "ssd300":
            ours |= _dense_layers_as_convolutions(ours)
    except ValueError as problem:
        wanted = (
            f"timm's {known[0].architecture}" if known[0].architecture else "the net in keras.applications"
        )
        raise origin.refusal(
            f"does not fit {net}: {problem}. Name weights of {wanted}, or another net."
        ) from None
    if net.startswith("ssd"):
        ours = {name: each for name, each in ours.items() if not name.startswith(_NOT_IN_A_DETECTOR)}
    stated = {} if is_keras else _stated(config, origin.beside("preprocessor_config.json"))
    return ours, naming.conventions | stated


def _renamed(theirs: Arrays, naming: Naming) -> Arrays:
    left, ours = dict(theirs), Arrays()

    def take(name: str) -> np.ndarray:
        if name not in left:
            raise ValueError(f"it has no {name}")
        return left.pop(name).astype(np.float32)

    for layer, source in naming.layers.items():
        if "norm" in layer:
            ours |= {
                f"{layer}/{own}": take(f"{source}.{part}")
                for own, part in zip(_OUR_BATCH_NORM, OF_BATCH_NORM, strict=True)
            }
            ours[f"{layer}/moving_variance"] += naming.epsilon - _OUR_EPSILON
        elif layer != HEAD or f"{source}.weight" in left:
            ours[f"{layer}/kernel"] = _as_ours(layer, take(f"{source}.weight"))
            ours |= {f"{layer}/bias": take(f"{source}.bias")} if f"{source}.bias" in left else {}
    if left:
        raise ValueError(f"the net has no place for its {min(left)}")
    for layer, following in pairwise(naming.layers):
        if "norm" in following and f"{layer}/bias" in ours:
            ours[f"{following}/moving_mean"] -= ours.pop(f"{layer}/bias")
    if naming.is_bgr:
        first = f"{next(iter(naming.layers))}/kernel"
        ours[first] = ours[first][..., ::-1, :]
    return ours


def _as_ours(layer: str, kernel: np.ndarray) -> np.ndarray:
    if layer.endswith("depthwise"):
        return kernel.reshape(*kernel.shape[:2], -1, 1)
    return kernel.reshape(-1, kernel.shape[-1]) if layer == HEAD else kernel


def _dense_layers_as_convolutions(vgg: Arrays) -> Arrays:
    """Every fourth unit, and every third place of the first's 7x7, as in the paper on SSD."""
    return {
        "fc6/kernel": vgg["fc6/kernel"].reshape(7, 7, 512, 4096)[::3, ::3, :, ::4],
        "fc7/kernel": vgg["fc7/kernel"].reshape(1, 1, 4096, 4096)[..., ::4, ::4],
        **{name: vgg[name][::4] for name in ("fc6/bias", "fc7/bias")},
    }


def _stated(config: Document, preprocessor: Document) -> Document:
    """By timm's files or transformers', which count pixels from 0 to 1."""
    timm = config.get("pretrained_cfg", {})
    given = {
        "mean": timm.get("mean", preprocessor.get("image_mean")),
        "deviation": timm.get("std", preprocessor.get("image_std")),
    }
    found: Document = {
        key: [round(255 * each, 4) for each in values] for key, values in given.items() if values
    }
    return found | ({"strides_first": True} if config.get("downsample_in_bottleneck") else {})
