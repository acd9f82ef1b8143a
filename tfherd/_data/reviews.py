"""The sample `reviews`: generated sentences, in a file for each class. Their words alone do not tell it."""

import random
from pathlib import Path

_PER_CLASS = 1500
_PARTS = ("the plot", "the acting", "the ending", "the music", "this film", "the script", "every scene")
_VERBS = ("is", "was", "seems", "felt")
_DEGREES = ("", "very ", "really ", "so ")
_GOOD = ("good", "moving", "clever", "fresh", "gripping", "funny", "superb", "charming")
_BAD = ("bad", "dull", "clumsy", "stale", "tedious", "silly", "awful", "flat")
_OPENINGS = ("", "In short, ", "On a second viewing, ", "For what it is worth, ", "After two hours, ")


def write(folder: Path) -> None:
    chance = random.Random(0)
    for name, said, denied in (("negative", _BAD, _GOOD), ("positive", _GOOD, _BAD)):
        lines = []
        for _ in range(_PER_CLASS):
            negation, words = chance.choice([("", said), ("not ", denied), ("", said), ("never ", denied)])
            opening, part, verb, degree, word = map(
                chance.choice, (_OPENINGS, _PARTS, _VERBS, _DEGREES, words)
            )
            lines.append(f"{opening}{part} {verb} {negation}{degree}{word}.\n".capitalize())
        (folder / f"{name}.txt").write_text("".join(lines))
