"""Schedules, decay, averages, augmentation, float16 and the best checkpoint."""

import base64
import io
import json

import numpy as np
import pytest
from PIL import Image

from tests.trainer.harness import OWN, Run, distances
from tests.trainer.reference import batch, cross_entropy, examples, pictures, probabilities

LINEAR = {"net": f"{OWN}:linear", "optimizer": "sgd", "lr": 0.5, "batch_size": 5}


@pytest.fixture(scope="module")
def first(new_run) -> Run:
    return new_run(max_steps=1, **LINEAR).complete()


@pytest.fixture(scope="module")
def second(new_run, first) -> Run:
    """Averages are turned on at the resume."""
    return new_run(after=first, max_steps=2, weight_decay=0.1, moving_average_decay=0.9, **LINEAR).complete()


def head(values, ending=""):
    return values[f"linear/head/kernel{ending}"], values[f"linear/head/bias{ending}"]


def test_a_step_descends_the_gradient_and_decays_kernels_only(data, first, second):
    (kernel, bias), (inputs, labels) = head(first.results.values), batch(data, slice(5, 10))
    errors = (probabilities(inputs @ kernel + bias) - np.eye(3)[labels]) / 5
    expected = kernel - 0.5 * (inputs.T @ errors + 0.1 * kernel), bias - 0.5 * errors.sum(axis=0)
    for found, wanted in zip(head(second.results.values), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_moving_averages_follow_the_weights_and_are_what_is_validated_and_kept(data, first, second):
    averages = head(second.results.values, "/ExponentialMovingAverage")
    early_decay = (1 + 1) / (10 + 1)
    expected = (
        early_decay * head(first.results.values)[0] + (1 - early_decay) * head(second.results.values)[0]
    )
    np.testing.assert_allclose(averages[0], expected, atol=1e-6)
    inputs, labels = examples(data, "val")  # 23 of them, so the last batch is short
    loss = cross_entropy(inputs @ averages[0] + averages[1], labels)
    assert second.progress()["metrics"]["val_loss"] == pytest.approx(loss, rel=1e-5)
    np.testing.assert_array_equal(head(second.best.values)[0], averages[0])


def test_the_best_checkpoint_outlasts_worse_ones_after_a_resume(new_run, second):
    worse = new_run(after=second, max_steps=3, weight_decay=4, **LINEAR).complete()
    losses = dict(map(tuple, worse.results.events["validation"]["loss"]))
    assert min(losses, key=losses.get) == 2
    assert (worse.results.checkpoint, worse.best.checkpoint) == ("model.ckpt-3", "model.ckpt-2")
    assert len(list(worse.model_dir.glob("best/*.index"))) == 1
    noted = json.loads((worse.model_dir / "best/scores.json").read_bytes())
    assert (noted["global_step"], noted["metrics"]["val_loss"]) == (2, pytest.approx(losses[2]))


def test_the_learning_rate_falls_in_steps_by_the_whole_clusters_epochs(new_run):
    schedule = {"decay_epochs": 1, "decay_factor": 0.5, "log_frequency": 1, "optimizer": "rmsprop"}
    run = new_run(ps=1, workers=2, max_steps=11, **LINEAR | schedule).complete()
    curves = run.results.events["training"]
    assert [rate for _, rate in curves["learning_rate"]] == [0.5] * 5 + [0.25] * 5 + [0.125]
    assert run.progress()["metrics"]["val_accuracy"] == 1


@pytest.fixture(scope="module")
def augmented(new_run) -> Run:
    return new_run(crop_size=6, flip=True, max_steps=8, steps_to_val=1, **LINEAR).complete()


def test_tensorboard_shows_crops_of_training_pictures_from_all_corners_and_half_mirrored(data, augmented):
    windows = {
        picture[top : top + 6, left : left + 6][:, ::direction].tobytes(): (top, left, direction)
        for picture in pictures(data, "train")[0]
        for top, left in np.ndindex(3, 3)
        for direction in (1, -1)
    }
    curves = augmented.results.events["training"]
    shown = [png for tag in curves if tag.startswith("samples/") for _, png in curves[tag]]
    found = [windows[Image.open(io.BytesIO(base64.b64decode(png))).tobytes()] for png in shown]
    assert len(found) == 8 * 4
    assert [set(each) for each in zip(*found, strict=True)] == [{0, 1, 2}, {0, 1, 2}, {1, -1}]


def test_validation_takes_the_middle_and_mirrors_nothing(data, augmented):
    (kernel, bias), (inputs, labels) = head(augmented.results.values), examples(data, "val", slice(1, 7))
    loss = cross_entropy(inputs @ kernel + bias, labels)
    assert augmented.progress()["metrics"]["val_loss"] == pytest.approx(loss, rel=1e-5)


def test_tensorboard_gets_the_curves_and_a_histogram_of_each_weight(augmented):
    curves, kernel = augmented.results.events["training"], head(augmented.results.values)[0]
    assert {"loss", "accuracy", "learning_rate", "examples_per_second", "linear/head/bias"} <= set(curves)
    assert curves["linear/head/kernel"][-1] == [8, [kernel.size, kernel.min(), kernel.max()]]


def test_float16_in_a_cluster_gives_nearly_the_float32_step(new_run, first):
    flags = {**LINEAR, "max_steps": 2, "after": first}
    half = new_run(ps=1, workers=2, use_fp16=True, **flags).complete()
    full = new_run(**flags | {"batch_size": 10}).complete()
    assert 0 < max(distances(half.results, full.results)) < 1e-3 < min(distances(half.results, first.results))
    assert head(half.results.values)[0].dtype == np.float32


def test_steps_that_overflow_float16_are_skipped_until_the_scale_fits(new_run):
    flags = {**LINEAR, "net": f"{OWN}:steep", "lr": 0.02, "batch_size": 2, "log_frequency": 1}
    run = new_run(use_fp16=True, max_steps=30, **flags).complete()
    scales = [scale for _, scale in run.results.events["training"]["loss_scale"]]
    assert scales[:2] == [2**15, 2**14]
    assert scales[-1] == scales[-10] > 1
    assert run.progress()["metrics"]["val_accuracy"] == 1
