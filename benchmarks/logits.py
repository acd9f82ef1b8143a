"""Hold pretrained nets' logits against their publishers' own code. It needs timm and transformers."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import transformers
from safetensors.torch import save_file

from tests.trainer.harness import ROOT, run_script
from tests.trainer.reference import waves
from tfherd._job.pretrained import PUBLISHED
from tfherd._job.schema import Job
from tfherd._pretrained.converted import weights_for
from tfherd._report.status import table

_TOLERANCE = 1e-3
_PICTURES = ((224, 3), (97, 3), (64, 1))  # sides and channels


def _converted(net: str, source: str, kind: str = "classifier") -> Path:
    args = {"kind": kind, "net": net, "pretrained": source}
    return weights_for(Job.model_validate({"name": "logits", "args": args}), None)


def _ours(script: str, net: str, weights: Path, pixels: np.ndarray, scratch: Path) -> np.ndarray:
    np.save(scratch / "pixels.npy", pixels)
    return np.array(run_script(script, net, weights, scratch / "pixels.npy", PYTHONPATH=str(ROOT)))


def _for_timm(model: Any, pixels: np.ndarray) -> Any:
    mean, deviation = (np.array(model.pretrained_cfg[key]) for key in ("mean", "std"))
    return torch.tensor((pixels / 255 - mean) / deviation, dtype=torch.float32).permute(0, 3, 1, 2)


def _published(net: str) -> Any:
    return timm.create_model(f"hf-hub:{PUBLISHED[net]}", pretrained=True).eval()


def _differences(scratch: Path) -> Iterator[tuple[str, float]]:
    models = {net: (_published(net), "true") for net in ("mobilenetv2", "resnet18", "resnet50")}
    untrained = timm.create_model("mobilenetv1_100")
    for _ in range(30):  # which sets BatchNorm's statistics, so that the picture shows in the logits
        untrained(_for_timm(untrained, waves(64, 3)))
    save_file(untrained.state_dict(), scratch / "model.safetensors")
    models["mobilenet"] = untrained.eval(), str(scratch / "model.safetensors")
    for net, (model, source) in models.items():
        for pixels in (waves(*each) for each in _PICTURES):
            ours = _ours("answer_pretrained.py", net, _converted(net, source), pixels, scratch)
            yield (
                f"{net}, timm, {pixels.shape[1:]}",
                np.abs(ours - model(_for_timm(model, pixels)).numpy()).max(),
            )

    hub_id, pixels = "microsoft/resnet-50", waves(224, 3)
    ours = _ours("answer_pretrained.py", "resnet50", _converted("resnet50", hub_id), pixels, scratch)
    inputs = transformers.AutoImageProcessor.from_pretrained(hub_id)(
        list(pixels), do_resize=False, return_tensors="pt"
    )
    logits = transformers.ResNetForImageClassification.from_pretrained(hub_id)(**inputs).logits
    yield "resnet50, transformers", np.abs(ours - logits.numpy()).max()

    vgg, pixels = _published("ssd300"), waves(320, 3)  # a side that every pool halves
    ours = _ours("answer_vgg.py", "ssd300", _converted("ssd300", "true", "ssd"), pixels, scratch)
    theirs = vgg.features[:-1](_for_timm(vgg, pixels)).permute(0, 2, 3, 1).numpy()
    yield "ssd300 up to conv5_3, timm", np.abs(ours - theirs).max()

    for net, name in {"mobilenet": "MobileNet", "mobilenetv2": "MobileNetV2", "resnet50": "ResNet50"}.items():
        file = scratch / f"{name}.h5"
        theirs = _ours("write_application.py", name, file, waves(96, 3), scratch)
        ours = _ours("answer_pretrained.py", net, _converted(net, str(file)), waves(96, 3), scratch)
        yield f"{net}, keras.applications", np.abs(ours - theirs).max()


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        found = dict(_differences(Path(scratch)))
    print(table(("NET", "LARGEST DIFFERENCE"), [[name, f"{each:.1e}"] for name, each in found.items()]))
    sys.exit(not all(each <= _TOLERANCE for each in found.values()))


if __name__ == "__main__":
    main()
