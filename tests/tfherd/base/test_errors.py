import pytest

from tests.tfherd.builders import refusal
from tfherd._base import errors

VARIABLES = ["tfherd_port", "tfherd_gpus"]


@pytest.mark.parametrize(
    ("word", "advice"),
    [
        ("tfherd_gpu", "Did you mean tfherd_gpus?"),
        ("TFHERD_PORT", "Did you mean tfherd_port?"),
        ("tfherd_memory", "Choose from: tfherd_gpus, tfherd_port."),
    ],
)
def test_only_a_near_name_is_suggested(word, advice):
    assert errors.suggest(word, VARIABLES) == advice


def test_each_problem_is_told_once():
    errors.raise_all([])
    assert refusal(errors.raise_all, ["b", "a", "b"]) == "b\na"


def test_a_flood_of_problems_is_cut_short():
    assert refusal(errors.raise_all, map(str, range(2000))).splitlines()[49:] == ["49", "... and 1,950 more."]
