"""`kind: ssd`. Its arithmetic on boxes needs no TensorFlow."""

import numpy as np
import pytest
from mean_average_precision import MetricBuilder

from tests.trainer.harness import ROOT, run_script
from tests.trainer.reference import probabilities
from trainer.detection import augmentation, boxes
from trainer.detection.boxes import Detections, Level, Objects
from trainer.detection.precision import Tally

DEFAULTS = boxes.default_boxes([Level(8, 0.1, 0.3, (2,)), Level(32, 0.3, 0.8, (2, 3))], 64)


def random_objects(chance, count, difficult=0.0) -> Objects:
    corners = chance.uniform(0, 0.6, (count, 2))
    sides = chance.uniform(0.02, 0.4, (count, 2))
    return Objects(
        np.hstack([corners, corners + sides]), chance.randint(3, size=count), chance.rand(count) < difficult
    )


def test_ssd300_has_the_published_size_and_its_loss_mines_three_negatives_for_each_match(tmp_path):
    chance = np.random.RandomState(0)
    offsets, wanted = chance.randn(2, 2, 30, 4).astype(np.float32)
    logits, labels = chance.randn(2, 30, 4).astype(np.float32), np.zeros((2, 30), np.int64)
    labels[0, :2] = 1, 3  # the other picture has no objects
    np.savez(
        tmp_path / "given.npz", offsets=offsets, logits=logits, wanted_offsets=wanted, wanted_labels=labels
    )
    found = run_script("measure_detector.py", tmp_path / "given.npz", PYTHONPATH=str(ROOT))
    assert found["input"] == [None, 300, 300, 3]
    assert found["outputs"] == {"offsets": [None, 8732, 4], "probabilities": [None, 8732, 21]}
    assert found["parameters"] == 26_285_486

    first, second = (-np.log(probabilities(logits[n])[range(30), labels[n]]) for n in (0, 1))
    of_first = (first[:2].sum() + np.sort(first[2:])[-6:].sum()) / 2
    assert found["class_loss"] == pytest.approx((of_first + np.sort(second)[-3:].sum()) / 2, rel=1e-5)
    errors = np.abs(offsets - wanted)[0, :2]
    assert found["box_loss"] == pytest.approx(
        np.where(errors < 1, errors**2 / 2, errors - 0.5).sum() / 4, rel=1e-5
    )


@pytest.mark.parametrize("seed", range(5))
def test_every_object_is_matched_and_its_offsets_lead_back_to_it(seed):
    objects = random_objects(np.random.RandomState(seed), 6)
    offsets, labels = boxes.targets(DEFAULTS, objects)
    table = boxes.overlaps(boxes.decoded(DEFAULTS, offsets)[labels > 0], objects.boxes)
    assert table.max(axis=0).min() > 0.999
    assert (objects.labels[table.argmax(axis=1)] + 1 == labels[labels > 0]).all()
    close = boxes.overlaps(objects.boxes, boxes.corners(DEFAULTS)).max(axis=0) >= 0.5
    assert labels[close].all()
    assert np.count_nonzero(labels[~close]) <= 6


def test_of_overlapping_boxes_only_the_likeliest_of_each_class_stays():
    defaults = np.array([[0.5, 0.5, 0.4, 0.4], [0.52, 0.5, 0.4, 0.4], [0.1, 0.1, 0.1, 0.1]])
    scores = np.array([[0, 0.6, 0.4], [0.1, 0.9, 0], [0.5, 0.5, 0]])
    found = boxes.detections(defaults, np.zeros((3, 4)), scores, 0.3)
    assert list(zip(found.labels, found.scores, strict=True)) == [(0, 0.9), (0, 0.5), (1, 0.4)]


def test_augmented_boxes_stay_on_their_objects():
    pixels = np.zeros((100, 100, 3), np.uint8)
    pixels[20:50, 10:30] = 255
    objects = Objects(np.array([[0.1, 0.2, 0.3, 0.5]]), np.array([0]), np.array([False]))
    places = set()
    for seed in range(40):
        view, moved = augmentation.augmented(pixels, objects, 100, True, np.random.RandomState(seed))
        rows, columns = np.nonzero(view[..., 0] > 128)
        seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
        assert 100 * moved.boxes[0] == pytest.approx(seen, abs=1.5)
        places.add(tuple(seen))
    assert len(places) > 25
    assert max(left for left, *_ in places) > 60  # mirrored


@pytest.mark.parametrize("seed", range(3))
def test_map_agrees_with_an_outside_implementation(seed):
    chance, tally = np.random.RandomState(seed), Tally(["a", "b", "c"])
    outside = MetricBuilder.build_evaluation_metric("map_2d", num_classes=3)
    for _ in range(30):
        truth, ghosts = random_objects(chance, chance.randint(5)), random_objects(chance, 2)
        guesses = np.vstack([truth.boxes, truth.boxes, ghosts.boxes])
        guesses += chance.normal(0, 0.12, guesses.shape) * np.tile(guesses[:, 2:] - guesses[:, :2], 2)
        labels, scores = np.hstack([truth.labels, truth.labels, ghosts.labels]), chance.rand(len(guesses))
        order = np.argsort(-scores)
        tally.add(Detections(guesses[order], labels[order], scores[order]), truth)
        pixels = 1e6  # it adds one pixel to each side
        outside.add(
            np.column_stack([guesses * pixels, labels, scores]),
            np.column_stack([truth.boxes * pixels, truth.labels, np.zeros((len(truth.labels), 2))]),
        )
    ours = tally.results()
    assert 0.2 < ours["mAP"] < 0.9
    assert ours["mAP"] == pytest.approx(outside.value(0.5)["mAP"], abs=1e-6)
    assert ours["mAP_2007"] == pytest.approx(outside.value(0.5, np.arange(11) / 10)["mAP"], abs=1e-6)


def test_a_difficult_object_counts_neither_way():
    places = np.array([[0, 0, 0.2, 0.2], [0.4, 0.4, 0.6, 0.6], [0.8, 0.8, 1, 1]])
    tally = Tally(["a", "absent"])
    truth = Objects(places, np.zeros(3, int), np.array([True, False, True]))
    tally.add(Detections(places[:2], np.zeros(2, int), np.array([0.9, 0.8])), truth)
    assert tally.results()["mAP"] == 1
    assert [each["objects"] for each in tally.results()["classes"]] == [1, 0]
