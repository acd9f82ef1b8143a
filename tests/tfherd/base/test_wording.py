import pytest

from tfherd._base import wording


@pytest.mark.parametrize(
    ("seconds", "text"), [(0.2, "0 s"), (59.6, "1 min 00 s"), (125, "2 min 05 s"), (3660, "1 h 01 min")]
)
def test_durations_have_at_most_two_units(seconds, text):
    assert wording.duration(seconds) == text


@pytest.mark.parametrize(("count", "text"), [(0, "0 files"), (1, "1 file"), (1200, "1,200 files")])
def test_nouns_agree_with_their_count(count, text):
    assert wording.counted(count, "file") == text
