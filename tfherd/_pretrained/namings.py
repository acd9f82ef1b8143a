"""What each publisher calls the layers of our nets, and what its weights expect."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from _tfherd_shared.records import Document

HEAD = "logits"

_IMAGENET = {"mean": [123.675, 116.28, 103.53], "deviation": [58.395, 57.12, 57.375], "padding": "symmetric"}
_MINUS_ONE_TO_ONE = {"mean": [127.5] * 3, "deviation": [127.5] * 3, "padding": "same"}
_CAFFE = {"mean": [123.68, 116.779, 103.939], "deviation": [1.0] * 3, "padding": "symmetric"}


@dataclass(frozen=True)
class Naming:
    layers: dict[str, str]  # theirs by ours, in the net's order
    conventions: Document = field(default_factory=lambda: _IMAGENET)
    epsilon: float = 1e-5  # of BatchNorm
    is_bgr: bool = False
    architecture: str = ""  # as timm's config.json has it; others have the same names and other sums


def _blocks(counts: tuple[int, ...]) -> Iterator[tuple[int, int]]:
    return ((stage, block) for stage, count in enumerate(counts, 1) for block in range(1, count + 1))


def _mobilenetv2(ends: str, of_block: Callable[[int, int, int], list[str]]) -> dict[str, str]:
    """`of_block` is given its stage, its number there, and its place among all from 0."""
    theirs = ends.split()
    layers = {"conv1": theirs[0], "norm1": theirs[1]}
    for place, (stage, block) in enumerate(_blocks((1, 2, 3, 4, 3, 3, 1))):
        parts = ("expand", "depthwise", "project")[not place :]
        ours = [f"stage{stage}/block{block}/{part}{end}" for part in parts for end in ("", "_norm")]
        layers |= zip(ours, of_block(stage, block, place), strict=True)
    return layers | dict(zip(("conv2", "norm2", HEAD), theirs[2:], strict=True))


def _timm_inverted_residual(stage: int, block: int, place: int) -> list[str]:
    parts = "conv_pw bn1 conv_dw bn2 conv_pwl bn3" if place else "conv_dw bn1 conv_pw bn2"
    return [f"blocks.{stage - 1}.{block - 1}.{part}" for part in parts.split()]


def _keras_inverted_residual(stage: int, block: int, place: int) -> list[str]:
    start = f"block_{place}" if place else "expanded_conv"
    return [
        f"{start}_{part}{end}"
        for part in ("expand", "depthwise", "project")[not place :]
        for end in ("", "_BN")
    ]


def _mobilenet(ends: str, of_block: str) -> dict[str, str]:
    first, norm, head = ends.split()
    layers = {"conv1": first, "norm1": norm}
    for number, (stage, block) in enumerate(_blocks((1, 2, 2, 6, 2)), 1):
        ours = [f"block{number}/{part}{end}" for part in ("depthwise", "pointwise") for end in ("", "_norm")]
        layers |= zip(
            ours, of_block.format(n=number, at=f"blocks.{stage - 1}.{block - 1}").split(), strict=True
        )
    return layers | {HEAD: head}


def _resnet(ends: str, depth: int, of_pair: Callable[[int, int, int], str]) -> dict[str, str]:
    """`of_pair` names a convolution and its BatchNorm by stage, unit and number. The shortcut's is 0."""
    first, norm, head = ends.split()
    layers = {"conv1": first, "norm1": norm}
    units, convolutions = ((2, 2, 2, 2), 2) if depth == 18 else ((3, 4, 6, 3), 3)
    for stage, unit in _blocks(units):
        has_shortcut = unit == 1 and (stage > 1 or depth > 18)
        for number in range(not has_shortcut, convolutions + 1):
            parts = (f"conv{number}", f"norm{number}") if number else ("shortcut", "shortcut_norm")
            ours = [f"stage{stage}/unit{unit}/{part}" for part in parts]
            layers |= zip(ours, of_pair(stage, unit, number).split(), strict=True)
    return layers | {HEAD: head}


def _timm_pair(stage: int, unit: int, number: int) -> str:
    at = f"layer{stage}.{unit - 1}"
    return f"{at}.conv{number} {at}.bn{number}" if number else f"{at}.downsample.0 {at}.downsample.1"


def _transformers_pair(stage: int, unit: int, number: int) -> str:
    part = f"layer.{number - 1}" if number else "shortcut"
    at = f"resnet.encoder.stages.{stage - 1}.layers.{unit - 1}.{part}"
    return f"{at}.convolution {at}.normalization"


def _first_keras_pair(stage: int, unit: int, number: int) -> str:
    at = f"{stage + 1}{'abcdef'[unit - 1]}_branch{('1', '2a', '2b', '2c')[number]}"
    return f"res{at} bn{at}"


def _keras_pair(stage: int, unit: int, number: int) -> str:
    at = f"conv{stage + 1}_block{unit}_{number}"
    return f"{at}_conv {at}_bn"


def _vgg16(ends: str, of_convolution: Callable[[int, int, int], str]) -> dict[str, str]:
    blocks = enumerate(_blocks((2, 2, 3, 3, 3)))
    layers = {
        f"conv{block}_{number}": of_convolution(block, number, place) for place, (block, number) in blocks
    }
    return layers | dict(zip(("fc6", "fc7", HEAD), ends.split(), strict=True))


def _torch_vgg(block: int, number: int, place: int) -> str:
    return f"features.{2 * place + block - 1}"  # ReLUs and pools are counted too


def _torch_resnets(depth: int) -> list[Naming]:
    stem = "resnet.embedder.embedder"
    return [
        Naming(_resnet("conv1 bn1 fc", depth, _timm_pair), architecture=f"resnet{depth}"),
        Naming(_resnet(f"{stem}.convolution {stem}.normalization classifier.1", depth, _transformers_pair)),
    ]


def of_safetensors(net: str) -> list[Naming]:
    v1_block = "{at}.conv_dw {at}.bn1 {at}.conv_pw {at}.bn2"
    v2 = _mobilenetv2("conv_stem bn1 conv_head bn2 classifier", _timm_inverted_residual)
    return {
        "mobilenet": [
            Naming(
                _mobilenet("conv_stem bn1 classifier", v1_block),
                _MINUS_ONE_TO_ONE | {"padding": "symmetric"},
                architecture="mobilenetv1_100",
            )
        ],
        "mobilenetv2": [Naming(v2, architecture="mobilenetv2_100")],
        "resnet18": _torch_resnets(18),
        "resnet50": _torch_resnets(50),
        "ssd300": [Naming(_vgg16("pre_logits.fc1 pre_logits.fc2 head.fc", _torch_vgg), architecture="vgg16")],
    }[net]


def of_keras(net: str) -> list[Naming]:
    """Those of keras.applications."""
    v1_block = "conv_dw_{n} conv_dw_{n}_bn conv_pw_{n} conv_pw_{n}_bn"
    v2_ends = [f"Conv1 bn_Conv1 Conv_1 Conv_1_bn {head}" for head in ("Logits", "predictions")]
    of_resnet = {**_CAFFE, "strides_first": True}
    vgg = _vgg16("fc1 fc2 predictions", lambda block, number, _: f"block{block}_conv{number}")
    return {
        "mobilenet": [Naming(_mobilenet("conv1 conv1_bn conv_preds", v1_block), _MINUS_ONE_TO_ONE, 1e-3)],
        "mobilenetv2": [
            Naming(_mobilenetv2(ends, _keras_inverted_residual), _MINUS_ONE_TO_ONE, 1e-3) for ends in v2_ends
        ],
        "resnet50": [
            Naming(_resnet("conv1 bn_conv1 fc1000", 50, _first_keras_pair), of_resnet, 1e-3, is_bgr=True),
            Naming(_resnet("conv1_conv conv1_bn predictions", 50, _keras_pair), of_resnet, is_bgr=True),
        ],
        "ssd300": [Naming(vgg, _CAFFE, is_bgr=True)],
    }.get(net, [])
