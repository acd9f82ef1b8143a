import json
from pathlib import Path

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.tfherd.builders import refusal, write
from tests.tfherd.examples import examples
from tfherd._data import voc
from tfherd._data.splits import Shares

BOX = (11, 21, 60, 40)
SHARES = [0.1, 0.4, 0.6, 0.8]  # of 100x50
BCCD = Path(__file__).parents[4] / "shared/data/bccd"


def xml(*boxes, size=(100, 50), filename="a.jpg", name="cat", more=""):
    corners = "<xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax><ymax>{}</ymax>"
    objects = "".join(
        f"<object><name>{name}</name>{more}<bndbox>{corners.format(*box)}</bndbox></object>" for box in boxes
    )
    sides = "<width>{}</width><height>{}</height>".format(*size)
    return f"<annotation><filename>{filename}</filename><size>{sides}</size>{objects}</annotation>"


def tree(root, annotations, pictures=None):
    write(root / "Annotations", {f"{stem}.xml": text for stem, text in annotations.items()})
    (root / "JPEGImages").mkdir()
    for name in pictures or [f"{stem}.jpg" for stem in annotations]:
        Image.new("RGB", (100, 50)).save(root / "JPEGImages" / name)
    return root


def prepared(source, out, **options):
    voc.prepare(source, out, 32, Shares(0, 0), in_parallel=False, **options)
    return json.loads((out / "dataset.json").read_text()), examples(out / "train.tfrecords")


@pytest.mark.parametrize(
    ("annotation", "boxes", "change"),
    [
        (xml(BOX), SHARES, None),
        (xml(("11.0", " 21,5\n", "6e1", 40.25)), [0.1, 0.41, 0.6, 0.805], None),
        ("\ufeff" + xml(BOX).replace("bndbox", "BndBox").replace("><", ">\r\n<"), SHARES, None),
        (xml(BOX, more="<part><name>ear</name><bndbox><xmin>1</xmin></bndbox></part>"), SHARES, None),
        (xml(BOX, size=(0, 0)), SHARES, "used the picture's size of 100x50, though size says 0x0"),
        (xml(BOX, size=(50, 100)), SHARES, "though size says 50x100"),
        (xml(BOX, filename="C:\\old\\IMG_7.JPG"), SHARES, "used a.jpg, though filename says IMG_7.JPG"),
        (xml((60, 40, 11, 21)), SHARES, "swapped the corners of cat at (60, 40, 11, 21)"),
        (xml((-5, 21, 60, 70)), [0, 0.4, 0.6, 1], "cut cat at (-5, 21, 60, 70) at the picture's edge"),
        (xml(BOX, (120, 5, 140, 9)), SHARES, "it is outside the picture"),
        (xml(BOX, (7, 7, 7, 30)), SHARES, "it has no area"),
        (xml(BOX, (7, "nan", 9, 30)), SHARES, "dropped object 2, cat: its bndbox lacks a number"),
    ],
    ids=range(12),
)
def test_a_faulty_annotation_is_mended_and_the_change_is_told(tmp_path, annotation, boxes, change):
    about, (example,) = prepared(tree(tmp_path, {"a": annotation}), tmp_path / "out")
    assert example["boxes"] == pytest.approx(boxes)
    assert (example["labels"], example["difficult"], about["classes"]) == ([0], [0], ["cat"])
    assert [change in each["reason"] for each in about["changes"]] == ([True] if change else [])


def test_difficult_objects_and_empty_pictures_stay_and_what_has_no_partner_is_listed(tmp_path):
    annotations = {
        "a": xml(BOX, BOX, more="<difficult>1</difficult>"),
        "empty": xml(filename="empty.png"),
        "old name": xml(BOX, filename="renamed.JPG", name="CAT"),
        "orphan": xml(BOX),
        "broken": "<annotation>",
    }
    source = tree(tmp_path, annotations, ["a.jpg", "empty.png", "renamed.JPG", "broken.jpg", "bare.jpg"])
    about, found = prepared(source / "JPEGImages", tmp_path / "out", xml_folder=source / "Annotations")
    assert sorted(each["difficult"] for each in found) == [[], [0], [1, 1]]
    assert about["totals"] == {"objects": 3, "difficult": 2, "pictures_without_objects": 1}
    assert [each["reason"] for each in about["changes"]] == ["read CAT as cat"]
    assert {Path(each["file"]).name: each["reason"][:15] for each in about["skipped"]} == {
        "broken.xml": "not well-formed",
        "orphan.xml": "without a pictu",
        "bare.jpg": "without an XML ",
    }


def test_the_trees_own_lists_give_the_splits_and_nothing_tested_is_trained_on(tmp_path):
    source = tree(tmp_path / "VOCdevkit/VOC2007", {stem: xml(BOX, filename="") for stem in "abcde"})
    lists = {
        "trainval.txt": "\ufeffa\r\n\r\nB.jpg\r\nc\r\nd\r\ngone",
        "val.txt": "c",
        "test.txt": "d",
        "cat_train.txt": "e 1",
    }
    write(source / "ImageSets/Main", lists)
    about, _ = prepared(source.parent, tmp_path / "out")
    assert about["counts"] == {"train": 2, "val": 1, "test": 1}
    assert [Path(each["file"]).name for each in about["skipped"]] == ["e.xml", "gone"]


@pytest.mark.parametrize("size", [(100, 50), (50, 100), (0, 0)])
def test_a_box_stays_on_its_object_whether_or_not_the_tool_turned_the_picture(tmp_path, size):
    source = tree(tmp_path, {"a": xml((1, 1, 50, 50), size=size)})
    picture, exif = Image.new("RGB", (100, 50)), Image.Exif()
    picture.paste("white", (0, 0, 50, 50))
    exif[ExifTags.Base.Orientation] = 6
    picture.save(source / "JPEGImages/a.jpg", exif=exif)
    _, (example,) = prepared(source, tmp_path / "out")
    rows, columns = np.nonzero(
        np.frombuffer(example["img_raw"][0], np.uint8).reshape(32, 32, 3)[..., 0] > 128
    )
    assert [32 * side for side in example["boxes"]] == [
        columns.min(),
        rows.min(),
        columns.max() + 1,
        rows.max() + 1,
    ]


def test_a_source_with_nothing_to_learn_is_refused(tmp_path):
    source = tree(tmp_path, {"a": xml()})
    assert "no picture has an object" in refusal(prepared, source, tmp_path / "out")
    assert "with --annotations" in refusal(prepared, source / "JPEGImages", tmp_path / "out")
    assert "no pictures in it" in refusal(prepared, source / "Annotations", tmp_path / "out")
    shares = tree(tmp_path / "shares", {"a": xml((0.1, 0.1, 0.5, 0.5))})
    assert "Give coordinates in pixels" in refusal(prepared, shares, tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(not BCCD.is_dir(), reason="the BCCD data set is not beside the checkout")
def test_bccd_keeps_its_splits_and_loses_its_two_boxes_with_no_area(tmp_path):
    about, _ = prepared(BCCD, tmp_path / "out")
    assert about["counts"] == {"train": 205, "val": 87, "test": 72}
    assert [each["reason"].endswith("it has no area") for each in about["changes"]] == [True, True]


def test_files_of_one_name_in_subfolders_keep_their_own_pictures_and_splits(tmp_path):
    stems = ["a/cam/0", "a/cam/1", "b/cam/0", "b/cam/1"]
    write(tmp_path / "Annotations", {f"{stem}.xml": xml(BOX, filename="", name=stem) for stem in stems})
    for stem in stems[:3]:
        (tmp_path / "JPEGImages" / stem).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (100, 50)).save(tmp_path / f"JPEGImages/{stem}.jpg")
    lists = {"Train.txt": "a/cam/0\na\\cam\\1.jpg", "Validation.txt": "b/cam/0\nb/cam/1", "default.txt": "0"}
    write(tmp_path / "ImageSets/Main", lists)
    about, train = prepared(tmp_path, tmp_path / "out")
    assert sorted(about["classes"][each["labels"][0]] for each in train) == stems[:2]
    assert about["counts"] == {"train": 2, "val": 1, "test": 0}
    assert about["unread"] == [str(tmp_path / "ImageSets/Main/default.txt")]
    write(tmp_path / "ImageSets/Main", {"Train.txt": "0"})
    assert "Train.txt: 0 may be" in refusal(prepared, tmp_path, tmp_path / "out")


def test_a_photo_on_its_side_shows_that_the_tool_did_not_turn_those_upside_down(tmp_path):
    source = tree(tmp_path, {"side": xml(), "upside down": xml(BOX)})
    for stem, tag in {"side": 6, "upside down": 3}.items():
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = tag
        Image.new("RGB", (100, 50)).save(source / f"JPEGImages/{stem}.jpg", exif=exif)
    boxes = [side for each in prepared(source, tmp_path / "out")[1] for side in each["boxes"]]
    assert boxes == pytest.approx([0.4, 0.2, 0.9, 0.6])


@pytest.mark.parametrize(("head", "encoding"), [('<?xml version="1.0" encoding="GB2312"?>', ""), ("", "gbk")])
def test_gbk_is_read_if_the_file_declares_it_or_the_option_names_it(tmp_path, head, encoding):
    source = tree(tmp_path, {"a": ""})
    (source / "Annotations/a.xml").write_text(head + xml(BOX, name="貓"), "gbk")
    assert prepared(source, tmp_path / "out", _encoding=encoding)[0]["classes"] == ["貓"]
