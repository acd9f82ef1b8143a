"""What the flag `pretrained` names."""

import re
from dataclasses import dataclass
from pathlib import Path

TEXTCNN = "textcnn"
_MOBILENETV2 = "timm/mobilenetv2_100.ra_in1k@5afa12513b048c79b9147a5d210e9bdc50035481"
PUBLISHED = {  # what `true` stands for, by net
    "mobilenetv2": _MOBILENETV2,
    "resnet18": "timm/resnet18.a1_in1k@491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "resnet50": "timm/resnet50.a1_in1k@767268603ca0cb0bfe326fa87277f19c419566ef",
    "ssd_mobilenetv2": _MOBILENETV2,
    "ssd300": "timm/vgg16.tv_in1k@b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    TEXTCNN: "openai-community/gpt2@607a30d783dfa663caf39e06633721c8d4cfcd7e",
}
_ONLY_BY_NAME = ("mobilenet",)
_SUFFIXES = (".safetensors", ".h5", ".hdf5", ".txt", ".vec", ".bin", ".gz", ".zip", ".pt", ".pth", ".npz")
_HUB_ID = re.compile(r"(\w[\w.-]*(?:/\w[\w.-]*)?)(?:@([\w.-]+))?", re.ASCII)


@dataclass(frozen=True)
class HubModel:
    id: str
    revision: str


def problem(text: str, net: str) -> str | None:
    if net not in (*PUBLISHED, *_ONLY_BY_NAME):
        nets = ", ".join(name for name in PUBLISHED if name != TEXTCNN)
        return f"there are no published weights for {net}. Set net to one of {nets}; or use finetune."
    if text == "true" and net not in PUBLISHED:
        return (
            f"{net} has no default weights. In place of true, write the Hugging Face id of timm's "
            "mobilenetv1_100, or the path of Keras's .h5 file."
        )
    return None


def source(text: str, net: str, as_a_path: Path) -> HubModel | Path:
    if text != "true" and (as_a_path.exists() or text.lower().endswith(_SUFFIXES)):
        return as_a_path
    named = _HUB_ID.fullmatch(PUBLISHED[net] if text == "true" else text)
    return HubModel(named[1], named[2] or "main") if named else as_a_path
