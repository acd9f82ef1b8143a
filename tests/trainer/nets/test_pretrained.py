"""Published weights in our nets. benchmarks/logits.py does the same for the larger ones."""

import numpy as np
import pytest
from PIL import Image

from tests.tfherd.builders import job
from tests.trainer.harness import ROOT, run_script
from tests.trainer.reference import waves
from tfherd._data import sample
from tfherd._pretrained import converted

# The first logits of timm 1.0.32's mobilenetv2_100.ra_in1k for the first of `waves`, by side and channels.
BY_TIMM = {
    (96, 3): [2.9421, 3.6077, -1.7841, -4.1172, -3.404, 1.6984],
    (45, 1): [1.4417, 0.8407, -2.5676, -2.7979, -0.7596, -0.3836],
}


def weights(source="true", net="mobilenetv2", **args):
    return converted.weights_for(job(args={"net": net, "pretrained": str(source), **args}), None)


def answers(script, *arguments, pixels, folder):
    np.save(folder / "pixels.npy", pixels)
    return np.array(run_script(script, *arguments, folder / "pixels.npy", PYTHONPATH=str(ROOT)))


@pytest.mark.parametrize("shape", BY_TIMM)
def test_logits_are_those_of_timm_also_with_batch_norm_frozen(tmp_path, shape):
    logits = answers("answer_pretrained.py", "mobilenetv2", weights(), pixels=waves(*shape), folder=tmp_path)
    np.testing.assert_allclose(logits[:, 0, :6], [BY_TIMM[shape]] * 2, atol=1e-3)


def test_a_keras_file_brings_its_own_padding_and_preprocessing(tmp_path):
    given = {"pixels": waves(64, 3), "folder": tmp_path}
    theirs = answers("write_application.py", "MobileNet", tmp_path / "net.h5", **given)
    assert np.abs(theirs[0] - theirs[1]).max() > 0.01
    ours = answers("answer_pretrained.py", "mobilenet", weights(tmp_path / "net.h5", "mobilenet"), **given)
    np.testing.assert_allclose(ours, [theirs] * 2, atol=1e-3)


def test_weights_of_another_shape_are_refused_by_name(new_run, tmp_path):
    arrays = dict(np.load(weights()))
    np.savez(tmp_path / "weights.npz", **arrays | {"stage2/block1/expand/kernel": np.zeros((1, 1, 8, 48))})
    (tmp_path / "trainer.json").write_bytes(weights().with_name("trainer.json").read_bytes())
    told = new_run(net="mobilenetv2", pretrained=tmp_path / "weights.npz").refusal()
    assert "stage2/block1/expand/kernel has shape [1, 1, 8, 48], and should be [1, 1, 16, 96]" in told


def test_a_detector_learns_on_the_frozen_backbone_and_exports_to_int8(new_run):
    data = {"dataset_dir": sample.prepared("shapes")}
    flags = {"kind": "ssd", "net": "ssd_mobilenetv2", "batch_size": 8, "lr": 0.01, "cosine_decay": True}
    first = weights(net="ssd_mobilenetv2", kind="ssd")
    trained = new_run(pretrained=first, freeze="backbone", max_steps=60, **flags, **data).complete()
    assert "licence: apache-2.0" in trained.log()
    assert trained.progress()["metrics"]["val_mAP"] > 0.25
    name = "stage7/block1/project_norm/moving_variance"
    assert np.array_equal(trained.results.values[f"ssd_mobilenetv2/{name}"], np.load(first)[name])
    about = (
        new_run(after=trained, mode="exporting", formats="tflite-int8", samples=20, **data)
        .complete()
        .written("model.json")
    )
    assert about["exports"]["tflite-int8"]["check"]["export"] > 0.25
    assert about["preprocessing"]["in_the_graph"]["divide_by"] == [58.395, 57.12, 57.375]

    tested = new_run(after=trained, kind="ssd", mode="testing", min_score=0.3, **data).complete()
    counts = [
        len(each["missed"]) + len(each["false"]) for each in tested.written("evaluation.json")["mistakes"]
    ]
    assert counts == sorted(counts, reverse=True)
    assert counts[-1] > 0
    assert Image.open(tested.output_dir / "mistakes.png").width > 900
