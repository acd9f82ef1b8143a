"""The TextCNN with word vectors, and with the recipe."""

import numpy as np
import pytest

from tests.tfherd.builders import job
from tests.trainer.harness import run_script
from tfherd._data import sample
from tfherd._pretrained import converted

SMALL = {"kind": "estimator", "filters": 8, "filter_widths": "2,3", "dropout": 0}


@pytest.fixture(scope="module")
def reviews():
    return sample.prepared("reviews")


@pytest.fixture(scope="module")
def given(reviews, tmp_path_factory):
    """Vectors for all tokens but the last, and their converted file."""
    tokens, file = (
        (reviews / "vocabulary.txt").read_text().split()[1:-1],
        tmp_path_factory.mktemp("v") / "v.txt",
    )
    vectors = np.random.RandomState(0).randn(len(tokens), 12).round(3).astype(np.float32)
    file.write_text(
        "".join(f"{token} {' '.join(map(str, row))}\n" for token, row in zip(tokens, vectors, strict=True))
    )
    return vectors, converted.weights_for(job(args={"kind": "estimator", "pretrained": str(file)}), reviews)


def test_fixed_vectors_stay_on_a_cluster_and_a_run_stops_early(new_run, reviews, given):
    flags = {"freeze": "embedding", "moving_average_decay": 0.5, "best_by": "accuracy", "early_stopping": 2}
    flags |= {"max_steps": 10**5, "save_steps": 20, "lr": 0, "dataset_dir": reviews}
    run = new_run(ps=1, workers=2, pretrained=given[1], **flags, **SMALL).complete()
    assert np.array_equal(run.results.values["textcnn/embedding"][1 : len(given[0]) + 1], given[0])
    assert not any(name.startswith("textcnn/embedding/") for name in run.results.values)
    assert f"{len(given[0])} of {len(given[0]) + 1} tokens have a vector" in run.log()
    assert "val_accuracy has been no better" in run.progress()["stopped_early"]
    assert "ran out" not in run.log()
    crossing = run_script("read_crossings.py", next(run.model_dir.glob("events*")))
    assert list(run.results.values["textcnn/embedding"].shape) in crossing  # once, into the worker's copy
    assert [-1, given[0].shape[1]] not in crossing  # a batch's rows

    tested = new_run(after=run, mode="testing", dataset_dir=reviews).complete().written("evaluation.json")
    worst = tested["mistakes"]
    assert len(worst) == 24
    assert [each["probability"] for each in worst] == sorted(
        (each["probability"] for each in worst), reverse=True
    )
    assert {each["true"] for each in worst} | {each["given"] for each in worst} == {"negative", "positive"}
    assert all(each["text"].endswith(".") and each["true"] != each["given"] for each in worst)


def test_trained_vectors_move_and_the_recipe_applies(new_run, reviews, given):
    flags = {"warmup_steps": 4, "cosine_decay": True, "clip_norm": 0.01, "label_smoothing": 0.1}
    flags |= {"class_weights": "balanced", "optimizer": "sgd", "lr": 2, "max_steps": 1}
    run = new_run(pretrained=given[1], dataset_dir=reviews, **flags, **SMALL).complete()
    moved = run.results.values["textcnn/embedding"][1 : len(given[0]) + 1] - given[0]
    assert 0 < np.linalg.norm(moved) < 2 / 4 * 0.01


def test_async_workers_with_adam_move_no_row_further_than_its_steps_allow(new_run, reviews, given):
    flags = {"optimizer": "adam", "lr": 0.001, "max_steps": 150, "batch_size": 2, "dataset_dir": reviews}
    run = new_run(ps=1, workers=2, pretrained=given[1], **flags, **SMALL).complete()
    moved = np.abs(run.results.values["textcnn/embedding"][1 : len(given[0]) + 1] - given[0])
    assert 0.01 < moved.max() < 150 * 0.001
