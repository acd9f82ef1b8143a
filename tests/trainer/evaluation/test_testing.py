"""The modes `testing` and `predicting`, against NumPy."""

import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from tests.trainer.harness import CHIEF, OWN, Run
from tests.trainer.reference import probabilities
from tfherd._data.records import write_images
from trainer._evaluation import confusion

CLASSES = [f"kind {n}" for n in range(7)]
MEAN_BGR = [10.0, 100.0, 200.0]
PIXELS = np.random.RandomState(0).randint(0, 256, (45, 5, 5, 3), np.uint8)
LABELS = np.arange(45) % 6  # the last class has no example


@pytest.fixture(scope="module")
def colours(tmp_path_factory):
    folder = tmp_path_factory.mktemp("colours")
    records = [(int(label), picture.tobytes()) for label, picture in zip(LABELS, PIXELS, strict=True)]
    write_images(folder / "train.tfrecords", records[:20])
    write_images(folder / "test.tfrecords", records)
    (folder / "dataset.json").write_text(json.dumps({"classes": CLASSES, "size": 5, "mean_bgr": MEAN_BGR}))
    return folder


@pytest.fixture(scope="module")
def trained(new_run, colours) -> Run:
    """With no validation set there is no best checkpoint, so the latest is used."""
    return new_run(dataset_dir=colours, net=f"{OWN}:linear", crop_size=3, lr=0.05, max_steps=20).complete()


@pytest.fixture(scope="module")
def expected(trained) -> np.ndarray:
    inputs = (PIXELS[:, 1:4, 1:4] - np.array(MEAN_BGR[::-1])).reshape(45, -1) / 255
    values = trained.results.values
    return probabilities(inputs @ values["linear/head/kernel"] + values["linear/head/bias"])


def test_testing_gives_top_1_top_5_each_class_and_the_matrix(new_run, trained, colours, expected):
    run = new_run(after=trained, dataset_dir=colours, mode="testing", batch_size=16).complete()
    results = json.loads((run.folder / CHIEF / "evaluation/evaluation.json").read_text())
    answers, ranks = expected.argmax(axis=1), (expected > expected[range(45), LABELS][:, None]).sum(axis=1)
    assert (results["checkpoint"], results["split"], results["examples"]) == ("model.ckpt-20", "test", 45)
    assert 0 < results["top1"] == (ranks == 0).mean() < results["top5"] == (ranks < 5).mean() < 1
    assert results["loss"] == pytest.approx(-np.log(expected[range(45), LABELS]).mean(), rel=1e-5)
    assert {(true, given): count for true, given, count in results["confusion"]} == Counter(
        zip(LABELS, answers, strict=True)
    )
    right = int(((answers == 2) & (LABELS == 2)).sum())
    assert results["classes"][2] == {
        "name": "kind 2",
        "examples": 8,
        "correct": right,
        "recall": right / 8,
        "precision": right / (answers == 2).sum(),
    }
    assert results["classes"][6]["recall"] is None
    assert Image.open(run.folder / CHIEF / "evaluation/confusion.png").format == "PNG"


def test_predicting_gives_the_five_likeliest_classes(new_run, trained, colours, expected):
    run = new_run(dataset_dir=colours, mode="predicting", checkpoint=trained.model_dir).complete()
    found = json.loads((run.folder / CHIEF / "evaluation/predictions.json").read_text())["predictions"]
    assert [[each["label"] for each in top] for top in found] == np.argsort(-expected)[:, :5].tolist()
    assert [top[0]["probability"] for top in found] == pytest.approx(expected.max(axis=1), rel=1e-4)


def test_a_description_that_lacks_a_key_is_refused(new_run, trained, colours):
    run = new_run(after=trained, dataset_dir=colours, mode="testing")
    (run.model_dir / "trainer.json").write_text("{}")
    assert "trainer.json beside the checkpoint is damaged" in run.refusal()


def test_data_with_other_classes_is_refused(new_run, trained):
    with new_run(after=trained, mode="testing") as run:
        run.start()
        assert run.exit_code() == 2
    assert "lists other classes than the checkpoint was trained on" in run.log()


@pytest.mark.parametrize("count", [2, 45, 5000])
def test_the_matrix_has_true_classes_as_rows_at_any_size(count, tmp_path):
    everything_is_called_0 = {(label, 0): 1 for label in range(count)}
    confusion.draw(everything_is_called_0, ["猫", *range(1, count)], tmp_path / "matrix.png")
    pixels = np.asarray(Image.open(tmp_path / "matrix.png"))
    rows, columns = np.nonzero((pixels == (8, 64, 140)).all(axis=2))
    assert np.ptp(rows) > 1.9 * np.ptp(columns)
    assert len(pixels) < 2500
