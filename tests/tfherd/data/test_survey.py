"""What every `prepare` shows of the data."""

import json

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.tfherd.builders import write
from tfherd._base import events
from tfherd._data import fonts, images, survey, text
from tfherd._data.splits import Shares


def said_by(prepare, *arguments):
    said = []
    with events.listening(lambda event: said.append(" ".join(event.text.split()))):
        prepare(*arguments)
    return "\n".join(said)


def test_pictures_are_counted_drawn_and_checked_for_copies(tmp_path):
    colours = {
        "train/a/1": "red",
        "train/a/2": "red",
        "train/b/3": "blue",
        "val/b/4": "blue",
        "val/a/5": "lime",
    }
    for name, colour in colours.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (9, 9), colour).save(tmp_path / f"{name}.png")
    write(tmp_path, {"train/labels.csv": "1.png,b", "README.txt": "Photos"})
    said = said_by(images.prepare, tmp_path, tmp_path / "out", 8, Shares())
    assert "CLASS TRAIN VAL TEST\na 2 1 0\nb 1 1 0" in said
    assert f"Not read: {tmp_path}/train/labels.csv. " in said
    assert "1 identical picture in two splits" in said
    about = json.loads((tmp_path / "out/dataset.json").read_text())
    assert about["duplicates"] == [["train/b/3.png (train)", "val/b/4.png (val)"]]
    sheet = np.asarray(Image.open(tmp_path / "out" / survey.SHEET))
    assert sheet[80, 80::160].argmax(axis=1).tolist() == [0, 0, 1, 2, 2]


def test_texts_are_too_and_near_twin_labels_are_pointed_out(tmp_path):
    write(
        tmp_path, {"train.csv": "label,text\npos,good\npos.,fine\nneg,bad", "val.csv": "label,text\nneg,bad"}
    )
    write(tmp_path, {"more/test2.csv": "label,text\nneg,dull"})
    said = said_by(text.prepare, tmp_path, tmp_path / "out", Shares())
    assert "The labels 'pos' (1) and 'pos.' (1) are nearly the same" in said
    assert "1 identical text in two splits" in said
    assert "test2.csv" in said
    assert (tmp_path / "out" / survey.COUNTS).read_text().splitlines()[:2] == [
        "class,train,val,test",
        "neg,1,1,0",
    ]
    assert Image.open(tmp_path / "out" / survey.SHEET).convert("L").getextrema()[0] < 100


@pytest.mark.parametrize(
    ("counts", "twins"),
    [
        ({"red car": 5, "Red_Car": 5, "bus": 5}, [["red car", "Red_Car"]]),
        ({"positive": 100, "postive": 2, "negative": 100}, [["positive", "postive"]]),
        ({"male": 100, "female": 90, "-1": 9, "1": 9, "1.5": 9, "15": 9, "+": 9, "-": 9}, []),
        ({"class10": 100, "class11": 1}, []),
    ],
)
def test_near_twins(counts, twins):
    assert list(survey.near_twins(counts)) == twins


def test_a_name_is_drawn_in_its_own_letters_or_else_as_its_number(monkeypatch):
    shipped = fonts._installed()[:1]
    monkeypatch.setattr(fonts, "_installed", lambda: shipped)

    def drawn(name):
        picture = Image.new("L", (60, 20))
        fonts.write(ImageDraw.Draw(picture), (0, 0), name, 13, "white")
        return picture.tobytes()

    assert len({drawn(name) for name in ("кот", "пёс", "γάτ", "")}) == 4  # a font without them draws boxes
    no_font_has = "\U00012000"
    assert [fonts.name_or_number(["кот", no_font_has], label) for label in (0, 1)] == ["кот", "class 1"]
