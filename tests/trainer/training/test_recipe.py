"""Schedules, losses, clipping, accumulation, early stopping and augmentation."""

import numpy as np
import pytest

from tests.trainer.harness import OWN, distances
from tests.trainer.reference import batch, probabilities
from tfherd._data import sample

LINEAR = {"net": f"{OWN}:linear", "optimizer": "sgd"}


def head(run):
    return np.vstack([run.results.values[f"linear/head/{name}"] for name in ("kernel", "bias")])


def test_a_step_follows_the_schedule_the_smoothed_weighted_loss_and_the_clip(new_run, data):
    first = new_run(max_steps=1, batch_size=8, **LINEAR).complete()
    flags = {"warmup_steps": 4, "cosine_decay": True, "clip_norm": 0.1, "label_smoothing": 0.3}
    run = new_run(
        after=first, ps=1, workers=2, batch_size=4, max_steps=3, lr=2, class_weights="b=3", **flags, **LINEAR
    ).complete()

    expected = head(first)
    for step in (1, 2):
        inputs, labels = batch(data, slice(8 * step, 8 * step + 8))
        inputs = np.hstack([inputs, np.ones((8, 1))])
        errors = probabilities(inputs @ expected) - (0.7 * np.eye(3)[labels] + 0.1)
        gradient = inputs.T @ (errors * np.array([1, 3, 1])[labels, None]) / 8
        assert np.linalg.norm(gradient) > 0.1
        rate = 2 * (step + 1) / 4 * (1 + np.cos(np.pi * step / 3)) / 2
        expected = expected - rate * 0.1 * gradient / np.linalg.norm(gradient)
    np.testing.assert_allclose(head(run), expected, atol=1e-5)


def test_accumulated_batches_are_one_large_batch_with_the_same_augmentation(new_run):
    flags = {**LINEAR, "lr": 0.5, "epochs": 1, "class_weights": "balanced", "crop_size": 6}
    flags |= {"crop_area": 0.5, "rotation": 30, "color_jitter": 0.2}
    parted = new_run(ps=1, workers=2, batch_size=2, accumulate=3, **flags).complete()
    whole = new_run(batch_size=12, **flags).complete()
    assert max(distances(parted.results, whole.results)) < 1e-5
    assert parted.progress()["metrics"] == pytest.approx(whole.progress()["metrics"], rel=1e-4)
    assert parted.results.positions == [60, 60]


def test_early_stopping_goes_by_the_chosen_score_and_holds_over_a_restart(new_run):
    flags = {**LINEAR, "lr": 0.05, "steps_to_val": 2, "best_by": "max:val_loss", "early_stopping": 3}
    first = new_run(max_steps=4, **flags).complete()
    run = new_run(after=first, ps=1, workers=2, local_steps=5, max_steps=100, **flags).complete()
    assert (run.best.global_step, run.results.global_step) == (2, 8)
    assert run.progress()["stopped_early"] == "at step 8 of 100, as val_loss has been no better since step 2"
    assert new_run(after=run, max_steps=100, **flags).complete().results.global_step == 8


def test_keras_and_the_detector_take_the_recipe(new_run):
    flags = {"warmup_steps": 2, "cosine_decay": True, "clip_norm": 1, "max_steps": 2, "lr": 0}
    keras = {
        "kind": "keras",
        "model_fn": "tests.scripts.own_keras:recurrent",
        "input_fn": "tests.scripts.own_keras:batches",
    }
    for kind in (
        keras,
        {"kind": "ssd", "dataset_dir": sample.prepared("shapes"), "freeze": "backbone", "best_by": "mAP"},
    ):
        plain = new_run(batch_size=4, **flags, **kind).complete().progress()["metrics"]
        doubled = (
            new_run(batch_size=4, class_weights="2,2,2", **flags, **kind).complete().progress()["metrics"]
        )
        name = "box_loss" if "box_loss" in plain else "loss"
        assert doubled[name] == pytest.approx(2 * plain[name], rel=1e-4)
        assert doubled["val_loss"] == pytest.approx(plain["val_loss"], rel=1e-4)


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ({"class_weights": "1,2"}, "2 numbers for 3 classes"),
        ({"best_by": "f1", "max_steps": 1}, "no f1. Choose from: loss, accuracy"),
        ({"freeze_epochs": 1}, "nothing is frozen"),
        ({"pretrained": "true", "net": "mobilenetv2"}, "tfherd build JOB"),
    ],
)
def test_what_cannot_work_is_refused(new_run, flags, told):
    assert told in new_run(**LINEAR | flags).refusal()
