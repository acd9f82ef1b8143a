import numpy as np
import pytest

from trainer._vision.jitter import Jitter

SIDE = 64
PLACES = np.dstack([*np.meshgrid(*[np.arange(SIDE) * 4] * 2), np.zeros((SIDE, SIDE))]).astype(np.uint8)


def views(jitter):
    return [jitter.view(PLACES, 32, np.random.RandomState(seed)).astype(float) / 4 for seed in range(100)]


def test_crops_cover_the_range_of_areas():
    areas = [
        np.ptp(view[..., 0]) * np.ptp(view[..., 1]) / (SIDE * 31 / 32) ** 2 for view in views(Jitter(0.3))
    ]
    assert 0.28 < min(areas) < 0.35
    assert 0.9 < max(areas) < 1.01


def test_turns_cover_the_range_of_angles():
    along_a_row = [view[16, 22, :2] - view[16, 10, :2] for view in views(Jitter(rotation=20))]
    angles = [np.degrees(np.arctan2(down, right)) for right, down in along_a_row]
    assert [min(angles), max(angles)] == pytest.approx([-20, 20], abs=2.5)


def test_other_light_keeps_the_hue_and_suits_grey():
    jitter, chance = Jitter(color=0.3), np.random.RandomState(0)
    lit = np.array([jitter.relit(np.uint8([[[120, 80, 80]]]), chance)[0, 0] for _ in range(50)])
    assert (lit[:, 0] > lit[:, 1]).all()
    assert (lit[:, 1] == lit[:, 2]).all()
    assert np.ptp(lit[:, 1]) > 30
    grey = Jitter(0.5, 10, 0.3)
    assert grey.relit(grey.view(PLACES[..., :1], 8, chance), chance).shape == (8, 8, 1)
