import pytest

from _tfherd_shared.flag_rules import Criterion, class_weights


@pytest.mark.parametrize(
    ("text", "score", "lower"),
    [
        ("val_loss", "loss", True),
        ("val_acc", "accuracy", False),
        ("mAP", "mAP", False),
        ("mean_absolute_error", "mean_absolute_error", True),
        ("age_mae", "age_mae", True),
        ("min: distance", "distance", True),
    ],
)
def test_a_scores_direction_follows_its_name(text, score, lower):
    assert Criterion.parse(text) == (score, lower)


def test_the_loss_breaks_a_tie_and_any_score_beats_none():
    ranked = [
        {"accuracy": 0.9, "loss": 2},
        {"accuracy": 0.8, "loss": 0.5},
        {"accuracy": 0.8, "loss": 1},
        {"loss": 0},
    ]
    assert sorted([*ranked[2:], *ranked[1::-1]], key=Criterion.parse("accuracy").rank) == ranked


def test_class_weights_go_by_order_or_by_name():
    assert class_weights("1, 2.5,0", ["a", "b", "c"]) == [1, 2.5, 0]
    assert class_weights("red beet = 3", ["leek", "red beet"]) == [1, 3]


@pytest.mark.parametrize("text", ["1,-1", "1,nan", "a=1,2", "balance", "c=2", "1"])
def test_other_class_weights_are_refused(text):
    with pytest.raises(ValueError, match=r"will not do|no class 'c'|for 2 classes"):
        class_weights(text, ["a", "b"])
