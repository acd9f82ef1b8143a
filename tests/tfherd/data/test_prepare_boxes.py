"""`prepare coco` and `prepare yolo`, in each tool's layout, against `prepare voc` of the same boxes."""

import json
import random

import numpy as np
import pytest
from PIL import ExifTags, Image

from tests.tfherd.builders import refusal, write
from tests.tfherd.data.test_prepare_voc import xml
from tests.tfherd.examples import examples
from tfherd._base import events
from tfherd._data import box_set, coco, voc, yolo
from tfherd._data.orientation import Exif
from tfherd._data.splits import NAMES, Shares

WIDTH, HEIGHT = 97, 61
CLASSES = ["zebra", "no", "unused", "cat"]  # in no order; YAML would take `no` for false
SPLITS = ["train"] * 5 + ["val"] * 2 + ["test"] * 2


def objects_of(number):
    """Each is a class, and x, y, width and height. Picture 1 has none."""
    chance = random.Random(number)
    return [
        (label, *(chance.randint(0, 30) for _ in "xy"), *(chance.randint(5, 30) for _ in "wh"))
        for label in [[0, 1, 3], [], [3, 3], [1], [0]][number % 5]
    ]


def put_picture(path, number):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (WIDTH, HEIGHT), (number * 20, 0, 0)).save(path)


def as_voc(root, folder_of):
    for number, split in enumerate(SPLITS):
        stem = f"{folder_of(split)}/{number}"
        put_picture(root / f"{stem}.png", number)
        each = (xml((x + 1, y + 1, x + w, y + h), name=CLASSES[c]) for c, x, y, w, h in objects_of(number))
        objects = "".join(text[text.index("<object>") : -len("</annotation>")] for text in each)
        write(root, {f"{stem}.xml": f"<annotation>{objects}</annotation>"})


def as_coco(root, file_of, picture_of, named, polygons=False):
    categories = [{"id": 7 * label + 2, "name": name} for label, name in enumerate(CLASSES)]
    documents = {}
    for number, split in reversed(list(enumerate(SPLITS))):
        put_picture(root / picture_of.format(split=split, n=number), number)
        document = documents.setdefault(file_of.format(split=split), {"images": [], "annotations": []})
        name = named.format(split=split, n=number)
        document["images"].append({"id": number, "file_name": name, "width": WIDTH, "height": HEIGHT})
        for label, x, y, w, h in objects_of(number):
            outline = [[x, y, x + w, y, x + 1, y + 1], [x + 2, y + h, x, y + 1, x + 1, y + 2]]
            shape = {"segmentation": outline, "bbox": []} if polygons else {"bbox": [x, y, w, h]}
            document["annotations"].append({"image_id": number, "category_id": 7 * label + 2, **shape})
    write(root, {name: json.dumps({**each, "categories": categories}) for name, each in documents.items()})


def as_yolo(root, picture_of, label_of, others, line="{c} {x:.6f} {y:.6f} {w:.6f} {h:.6f}\n"):
    write(root, others)
    for number, split in enumerate(SPLITS):
        put_picture(root / picture_of.format(split=split, n=number), number)
        lines = ""
        for c, x, y, w, h in objects_of(number):
            x, y, w, h = x / WIDTH, y / HEIGHT, w / WIDTH, h / HEIGHT
            lines += line.format(c=c, x=x + w / 2, y=y + h / 2, w=w, h=h, l=x, t=y, r=x + w, b=y + h)
        write(root, {label_of.format(split=split, n=number): lines} if lines else {})


def lists(line):
    return {
        f"{split}.txt": "\r\n".join(line.format(split=split, n=n) for n, x in enumerate(SPLITS) if x == split)
        for split in NAMES
    }


def prepared(reader, source, exif=Exif.AUTO):
    """Its dataset.json, and all that was said."""
    said = []
    with events.listening(lambda event: said.append(event.text)):
        reader.prepare(source, source / "out", box_set.Settings(32, Shares(), exif, False), None, "")
    return json.loads((source / "out/dataset.json").read_text()), "\n".join(said)


NAMES_FILE = "\ufeff" + "\r\n\r\n".join(CLASSES)
IN_YAML = f"names: [{', '.join(CLASSES)}]\n"
LAYOUTS = {
    "coco itself": (coco, True, "annotations/instances_{split}2017.json", "{split}2017/{n}.png", "{n}.png"),
    "coco by cvat": (coco, True, "annotations/instances_{split}.json", "images/{split}/{n}.png", "{n}.png"),
    "coco by roboflow": (coco, True, "{split}/_annotations.coco.json", "{split}/{n}.png", "{n}.png", True),
    "coco by label studio": (coco, False, "result.json", "images/{n}.png", "..\\media\\upload\\4\\{n}.png"),
    "ultralytics": (
        *(yolo, True, "images/{split}/{n}.png", "labels/{split}/{n}.txt"),
        {
            "pets.yaml": "path: ../datasets/pets\ntrain: images/train\nval: [images/val]\ntest: images/test\n"
            + "names:\n"
            + "".join(f"  {label}: {name}\n" for label, name in enumerate(CLASSES))
        },
    ),
    "yolo by roboflow, with polygons": (
        *(yolo, True, "{split}/images/{n}.png", "{split}/labels/{n}.txt"),
        {"data.yaml": IN_YAML + "".join(f"{split}: ../{split}/images\n" for split in NAMES)},
        "{c} {l} {t} {r} {y} {x} {b}\n",
    ),
    "darknet by cvat": (
        *(yolo, True, "obj_{split}_data/{n}.png", "obj_{split}_data/{n}.txt"),
        {"obj.names": NAMES_FILE, **lists("data/obj_{split}_data/{n}.png")},
    ),
    "ultralytics by cvat, with keypoints": (
        *(yolo, True, "images/{n}.png", "labels/{n}.txt"),
        {
            "data.yaml": f"{IN_YAML}path: .\nkpt_shape: [1, 2]\nTrain: train.txt\nValidation: val.txt\n"
            "Test: test.txt",
            **lists("data/images/{n}.png"),
        },
        "{c} {x} {y} {w} {h} 0.9 0.9\n",
    ),
    "yolo by label studio, saved by a spreadsheet": (
        *(yolo, False, "images/{n}.png", "labels/{n}.txt", {"classes.txt": NAMES_FILE}),
        "{c},{x},{y},{w},{h}\r\n\r\n",
    ),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_same_boxes_give_the_same_records_in_every_format(tmp_path, layout):
    reader, has_splits, *form = LAYOUTS[layout]
    (as_coco if reader is coco else as_yolo)(tmp_path / "a source", *form)
    as_voc(tmp_path / "voc", lambda split: split if has_splits else "all")
    voc.prepare(tmp_path / "voc", tmp_path / "out", 32, Shares(), in_parallel=False)
    for _ in ("the second time, its own output lies in the source", ""):
        about, said = prepared(reader, tmp_path / "a source")
        assert (about["classes"], about["totals"]["objects"]) == (["cat", "no", "zebra"], 13)
        assert (about["skipped"], about["changes"], about.get("unread")) == ([], [], None)
        assert "classes that have no box: unused" in said
        for name in (f"{split}.tfrecords" for split in NAMES):
            assert (tmp_path / "a source/out" / name).read_bytes() == (tmp_path / "out" / name).read_bytes()


def one_picture(root, *annotations, **more):
    put_picture(root / "a.png", 0)
    image = {"id": 1, "file_name": "a.png", "width": WIDTH, "height": HEIGHT}
    entries = [{"id": n, "image_id": "1", "category_id": 5, **each} for n, each in enumerate(annotations)]
    document = {"images": [image], "annotations": entries, "categories": [{"id": 5, "name": "cat"}], **more}
    write(root, {"labels.json": json.dumps(document)})
    return root


def test_crowds_are_difficult_a_rotated_box_is_enclosed_and_faults_are_told(tmp_path):
    box = {"bbox": [20, 20, 40, 10]}
    crowd = {**box, "iscrowd": 1, "segmentation": {"counts": "abc", "size": [HEIGHT, WIDTH]}}
    faulty = [{"bbox": [1, 1, 0, 9]}, {"bbox": [1, None]}, {**box, "category_id": 6}, {**box, "image_id": 2}]
    about, said = prepared(
        coco, one_picture(tmp_path, crowd, {**box, "attributes": {"rotation": 90}}, *faulty)
    )
    (example,) = examples(tmp_path / "out/train.tfrecords")
    assert example["difficult"] == [1, 0]
    assert np.multiply(example["boxes"], [WIDTH, HEIGHT] * 4) == pytest.approx(
        [20, 20, 60, 30, 35, 5, 45, 45]
    )
    assert sorted(each["reason"] for each in about["changes"] + about["skipped"]) == [
        "dropped annotation 3: it has no bbox of four numbers, and no polygon",
        "dropped annotation 4: no category with a name has the id 6",
        "dropped cat (annotation 2): it has no area",
        "for image_id 2, which is not among the images",
    ]
    assert "1 crowd kept as difficult" in said


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"labels.json": '{"images": ['}, "labels.json: this is not JSON"),
        ({"labels.json": "[]"}, "there is no JSON file with images, annotations and categories"),
        ({"labels.json": '{"images": 1, "annotations": [], "categories": []}'}, "images are not a list"),
        (
            {"more.json": '{"images": [{"file_name": "a.png"}], "annotations": [], "categories": []}'},
            "has one set of boxes in",
        ),
    ],
)
def test_coco_that_cannot_be_trusted_is_refused(tmp_path, files, problem):
    write(one_picture(tmp_path, {"bbox": [1, 1, 9, 9]}), files)
    assert problem in refusal(prepared, coco, tmp_path)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"a.txt": "1 .5 .5 .2 .2"}, "a.txt, line 1: it has class 1, but"),
        ({"a.txt": "0 50 30 20 20"}, "Give coordinates in shares of the picture"),
        ({"a.txt": "cat .5 .5 .2 .2"}, "dropped line 1"),
        ({"classes.txt": ""}, "a class in it has no name"),
        ({"obj.names": "dog"}, "do not agree"),
        ({"data.yaml": "names: [cat]\ntrain: gone"}, "train is gone, which is not in"),
        ({"data.yaml": "names: [cat"}, "this is not YAML"),
        ({"labels/a.txt": "0 .5 .5 .3 .3"}, "are both for"),
    ],
)
def test_yolo_that_cannot_be_trusted_is_refused(tmp_path, files, problem):
    put_picture(tmp_path / "a.png", 0)
    write(tmp_path, {"classes.txt": "cat", "a.txt": "0 .5 .5 .2 .2", **files})
    assert problem in refusal(prepared, yolo, tmp_path)


def test_yolo_trains_on_a_folder_that_is_also_its_val_and_leaves_out_a_split_without_labels(tmp_path):
    as_yolo(tmp_path, "images/all/{n}.png", "labels/all/{n}.txt", {"val.csv": "x"})
    put_picture(tmp_path / "images/new/x.png", 0)
    write(tmp_path, {"data.yaml": f"{IN_YAML}train: images/all\nval: images/all\ntest: images/new"})
    about, said = prepared(yolo, tmp_path)
    assert sum(about["counts"].values()) == len(SPLITS)
    assert [each["file"][-5:] for each in about["skipped"]] == ["x.png"]
    assert "All pictures of train are in val too" in said
    assert f"Not read: {tmp_path}/val.csv" in said


@pytest.mark.parametrize("tag", range(2, 9))
def test_boxes_drawn_without_exif_turn_with_the_picture_and_doubt_is_stated(tmp_path, tag):
    picture, exif = Image.new("RGB", (64, 32)), Image.Exif()
    picture.paste("white", (0, 0, 16, 16))
    exif[ExifTags.Base.Orientation] = tag
    picture.save(tmp_path / "a.jpg", exif=exif)
    write(tmp_path, {"a.txt": "0 0,125 0,25 0,25 0,5"})
    assert "add --exif ignore" in prepared(yolo, tmp_path)[1]
    assert "EXIF" not in prepared(yolo, tmp_path, Exif.IGNORE)[1]
    (example,) = examples(tmp_path / "out/train.tfrecords")
    rows, columns = np.nonzero(
        np.frombuffer(example["img_raw"][0], np.uint8).reshape(32, 32, 3)[..., 0] > 128
    )
    seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert [32 * side for side in example["boxes"]] == seen
