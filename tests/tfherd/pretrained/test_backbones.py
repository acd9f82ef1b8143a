"""tests/trainer/nets/test_pretrained.py holds the converted weights against their publishers' logits."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from tests.tfherd.builders import job, refusal
from tfherd._job.pretrained import HubModel
from tfherd._pretrained import backbones, converted, origin


def weights(source, net="mobilenetv2"):
    return converted.weights_for(job(args={"net": net, "pretrained": str(source)}), None)


@pytest.fixture(scope="module")
def published():
    return origin.downloaded(
        job(args={"net": "mobilenetv2", "pretrained": "true"})._pretrained, backbones.ON_THE_HUB
    )


@pytest.fixture
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TFHERD_CACHE", str(tmp_path / "cache"))


def test_the_source_is_recorded_and_the_hub_is_asked_only_once(own_cache, monkeypatch):
    first = weights("Yes")
    about = json.loads(first.with_name("trainer.json").read_text())["conventions"]
    assert about["source"] == "timm/mobilenetv2_100.ra_in1k@5afa12513b048c79b9147a5d210e9bdc50035481"
    assert (about["licence"], about["mean"]) == ("apache-2.0", [123.675, 116.28, 103.53])
    monkeypatch.delattr(origin, "downloaded")
    assert weights("true") == first


def test_a_file_that_changes_is_converted_again_and_needs_no_head(own_cache, published, tmp_path):
    arrays, file = load_file(published.file), tmp_path / "my net.safetensors"
    save_file(arrays, file)
    assert np.load(weights(file))["logits/kernel"].shape == (1280, 1000)
    save_file({name: each for name, each in arrays.items() if "classifier" not in name}, file)
    assert "logits/kernel" not in np.load(weights(file))


def test_weights_of_another_net_are_refused_by_name(own_cache, published, tmp_path):
    assert "does not fit resnet18: it is a mobilenetv2_100" in refusal(weights, published.file, "resnet18")
    arrays, file = load_file(published.file), tmp_path / "other.safetensors"
    save_file(arrays | {"blocks.6.1.conv_pw.weight": np.zeros(3)}, file)
    assert "the net has no place for its blocks.6.1.conv_pw.weight" in refusal(weights, file)
    del arrays["blocks.3.2.bn2.running_var"]
    save_file(arrays, file)
    assert "it has no blocks.3.2.bn2.running_var" in refusal(weights, file)


@pytest.mark.parametrize("name", ["gone.h5", "some/folder/gone"])
def test_a_missing_file_is_not_sought_on_the_hub(name):
    assert "there is no file" in refusal(weights, name)


def test_a_hub_id_may_have_a_revision():
    named = job(args={"net": "resnet50", "pretrained": "microsoft/resnet-50@v1.0"})
    assert named._pretrained == HubModel("microsoft/resnet-50", "v1.0")
    assert job(args={"pretrained": "false"})._pretrained is None


@pytest.mark.parametrize(
    ("args", "told"),
    [
        ({"pretrained": "true"}, "no published weights for mnist_cnn"),
        ({"pretrained": "true", "net": "mobilenet"}, "mobilenet has no default"),
        ({"pretrained": "true", "net": "resnet18", "finetune": "a"}, "finetune gives the first weights too"),
        ({"thaw_factor": "0.5"}, "nothing is frozen"),
        ({"best_by": "acuracy"}, "Did you mean accuracy"),
        ({"best_by": "most:accuracy"}, "min:NAME or max:NAME"),
        ({"kind": "estimator", "model_fn": "a:b", "clip_norm": "1"}, "your model_fn makes its own"),
        ({"conventions": "{}"}, "tfherd sets this"),
    ],
)
def test_flags_that_cannot_work_together_are_refused(args, told):
    with pytest.raises(ValueError, match=told):
        job(args=args)
