"""The nets that come with the trainer, and users' own."""

import numpy as np
import pytest

from tests.trainer.harness import OWN, ROOT, run_script
from tests.trainer.reference import batch, cross_entropy, examples

# SqueezeNet's and ResNet-18's are those of torchvision. The others are those of keras_applications:
# MobileNet, MobileNetV2, ResNet50V2 to ResNet152V2, and its ResNet with stacks of 3, 24, 36 and 3.
PUBLISHED = {
    "squeezenet": 1_235_496,
    "mobilenet": 4_231_976,
    "mobilenetv2": 3_504_872,
    "resnet18": 11_689_512,
    "resnet50": 25_568_360,
    "resnet101": 44_577_896,
    "resnet152": 60_236_904,
    "resnet200": 64_726_120,
}


@pytest.fixture(scope="module")
def measured():
    return run_script("measure_nets.py", *PUBLISHED, PYTHONPATH=str(ROOT))


@pytest.mark.parametrize("net", PUBLISHED)
def test_a_net_has_its_published_size_and_updates_each_statistic(measured, net):
    assert measured[net]["trainable"] == PUBLISHED[net]
    assert measured[net]["updates"] == measured[net]["statistics"]
    assert (measured[net]["statistics"] > 0) == (net != "squeezenet")


def test_a_net_with_batchnorm_and_depthwise_layers_trains_in_float16(new_run):
    run = new_run(net="mobilenet", use_fp16=True, optimizer="sgd", batch_size=4, max_steps=2).complete()
    weights = {name: value for name, value in run.results.values.items() if name.startswith("mobilenet/")}
    assert {value.dtype for value in weights.values()} == {np.dtype("float32")}
    assert weights["mobilenet/block3/depthwise_norm/moving_mean"].any()


@pytest.mark.parametrize(
    ("net", "mode", "rows"),
    [
        ("layers", {}, slice(8)),
        ("layers", {"ps": 1, "workers": 2}, slice(0, 16, 2)),
        ("keras", {"ps": 1, "workers": 2, "issync": False}, slice(0, 16, 2)),
        ("keras", {"towers": 2}, slice(4)),
    ],
    ids=["alone", "sync", "async", "towers"],
)
def test_batchnorm_statistics_move_in_every_mode_and_validation_uses_them(new_run, data, net, mode, rows):
    run = new_run(net=f"{OWN}:{net}", batch_size=8, max_steps=1, **mode).complete()
    mean, variance, gamma, beta, kernel, bias = (
        run.results.values[f"{net}/{name}"]
        for name in (
            *("norm/moving_mean", "norm/moving_variance", "norm/gamma", "norm/beta"),
            *("head/kernel", "head/bias"),
        )
    )
    first_inputs, _ = batch(data, rows)
    np.testing.assert_allclose(mean, 0.5 * first_inputs.mean(axis=0), atol=1e-6)
    inputs, labels = examples(data, "val")
    logits = ((inputs - mean) / np.sqrt(variance + 1e-3) * gamma + beta) @ kernel + bias
    assert run.progress()["metrics"]["val_loss"] == pytest.approx(cross_entropy(logits, labels), rel=1e-5)
