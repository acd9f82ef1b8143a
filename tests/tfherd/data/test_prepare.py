import gzip
import json
import struct
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from tests.tfherd.builders import refusal, write
from tfherd._data import idx, images, picture_sources, pictures, splits
from tfherd._data.splits import Shares

RED, BLUE = (255, 0, 0), (0, 0, 255)


def save(path, colour=RED, mode="RGB", size=(8, 6), **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new(mode, size, colour).save(path, **options)
    return path


def pixels(path, size=4):
    return np.frombuffer(pictures.read(path, size), np.uint8).reshape(size, size, 3).astype(int)


def records(path, length):
    """(label, pixels) of records that are all alike in size, with labels under 128."""
    content, found = path.read_bytes(), []
    while content:
        (size,) = struct.unpack("<Q", content[:8])
        record, content = content[12 : 12 + size], content[16 + size :]
        end = record.rindex(b"\n\x05label") - 2
        found.append((record[-1], record[end - length : end]))
    return found


def about(folder):
    return json.loads((folder / "dataset.json").read_text())


def find(source, root=None):
    return picture_sources.find(source, root, source / "out")


@pytest.mark.parametrize(
    ("name", "mode", "colour", "options", "expected"),
    [
        ("grey.png", "L", 100, {}, (100, 100, 100)),
        ("palette.gif", "P", (10, 200, 30), {}, (10, 200, 30)),
        ("clear.png", "RGBA", (9, 9, 9, 0), {}, (255, 255, 255)),
        ("half.png", "LA", (0, 128), {}, (127, 127, 127)),
        ("print.jpg", "CMYK", (0, 255, 255, 0), {}, RED),
        ("deep.png", "I;16", 100 * 257, {}, (100, 100, 100)),
        ("deep.tif", "I;16B", 100 * 257, {}, (100, 100, 100)),
        ("float.tif", "F", 0.2, {}, (51, 51, 51)),
        ("really png.JPG", "RGB", BLUE, {"format": "PNG"}, BLUE),
    ],
)
def test_every_kind_of_picture_gives_its_colour(tmp_path, name, mode, colour, options, expected):
    assert np.abs(pixels(save(tmp_path / name, colour, mode, **options)) - expected).max() <= 2


def test_a_picture_is_turned_as_its_exif_says(tmp_path):
    picture, exif = Image.new("RGB", (64, 32), BLUE), Image.Exif()
    picture.paste(RED, (0, 0, 32, 32))
    exif[0x0112] = 6  # its left is the top
    picture.save(tmp_path / "a.jpg", exif=exif)
    upright = pixels(tmp_path / "a.jpg")
    assert np.abs(upright[0] - RED).max() < 8
    assert np.abs(upright[-1] - BLUE).max() < 8


def test_class_folders_become_three_splits_with_the_exact_mean_and_a_list_of_what_was_skipped(tmp_path):
    source, noise = tmp_path / "my pictures", np.random.RandomState(0)
    for label, name in enumerate(["cats", "dögs"]):
        (source / name / "more").mkdir(parents=True)
        for number in range(20):
            values = noise.randint(0, [90, 170, 256], (4, 4, 3)).astype(np.uint8)
            values[0, 0] = label
            Image.fromarray(values).save(source / name / ("more" if number % 2 else "") / f"{number}.PNG")
    write(source, dict.fromkeys([".DS_Store", "cats/._0.PNG", "cats/Thumbs.db", "__MACOSX/cats/a.png"], "x"))
    write(source, {"cats/notes.txt": "x"})
    cut = save(source / "dögs/cut.jpg", size=(300, 300))
    cut.write_bytes(cut.read_bytes()[:-400])
    save(source / "dögs/huge.png", 0, "1", (10_000, 10_000))
    (source / "cats/gone.jpg").symlink_to("nowhere")
    save(source / "loose.jpg")

    out = source / "out"
    images.prepare(source, out, 4, Shares())
    found = about(out)
    assert found["classes"] == ["cats", "dögs"]
    assert {skipped["file"]: skipped["reason"].split()[0] for skipped in found["skipped"]} == {
        "cats/notes.txt": "not",
        "cats/gone.jpg": "missing",
        "dögs/cut.jpg": "truncated",
        "dögs/huge.png": "too",
        "loose.jpg": "in",
    }
    written = {split: records(out / f"{split}.tfrecords", 48) for split in splits.NAMES}
    assert found["counts"] == {split: len(examples) for split, examples in written.items()}
    everything = [example for examples in written.values() for example in examples]
    assert len(everything) == len(set(everything)) == 40
    assert all(label == values[0] for label, values in everything)
    train = np.frombuffer(b"".join(values for _, values in written["train"]), np.uint8).reshape(-1, 3)
    assert found["mean_bgr"] == pytest.approx(train.mean(axis=0)[::-1], abs=1e-9)

    first = (out / "train.tfrecords").read_bytes()
    images.prepare(source, out, 4, Shares())
    assert (out / "train.tfrecords").read_bytes() == first


def test_a_failed_run_leaves_nothing_and_keeps_an_earlier_dataset(tmp_path):
    listed = write(tmp_path, {"list.txt": "a.jpg 0\nb.jpg 1\n"}) / "list.txt"
    assert "--root" in refusal(images.prepare, listed, tmp_path / "new/out", 4, Shares())
    assert [path.name for path in tmp_path.iterdir()] == ["list.txt"]
    out = write(tmp_path / "out", {"dataset.json": "{}", "train.tfrecords": "earlier"})
    refusal(images.prepare, listed, out, 4, Shares())
    assert sorted(path.read_text() for path in out.iterdir()) == ["earlier", "{}"]
    (out / "dataset.json").unlink()
    assert "did not make" in refusal(images.prepare, listed, out, 4, Shares())


def test_the_split_is_stratified_shuffled_and_set_by_the_seed():
    examples = [(label, number) for label, count in enumerate([100, 20, 3, 1]) for number in range(count)]

    def split(seed):
        return splits.completed({"train": examples}, lambda example: example[0], Shares(seed=seed))

    counts = {name: Counter(label for label, _ in part) for name, part in split(1).items()}
    assert counts["val"] == counts["test"] == {0: 10, 1: 2, 2: 1}
    assert counts["train"] == {0: 80, 1: 16, 2: 1, 3: 1}
    assert split(1)["train"] != sorted(split(1)["train"], key=lambda example: example[0])
    assert split(1) == split(1) != split(2)


@pytest.mark.parametrize(("given", "sizes"), [("val", [50, 1, 0]), ("test", [45, 5, 1])])
def test_a_split_that_is_given_is_kept(given, sizes):
    found = splits.completed({"train": list(range(50)), given: [99]}, lambda _: 0, Shares())
    assert ([len(found[name]) for name in splits.NAMES], found[given]) == (sizes, [99])


def test_numbered_folders_get_their_numbers(tmp_path):
    found = find(write(tmp_path, {f"{number}/a.png": "" for number in range(1, 12)}))
    assert all(name == f"{label}/a.png" for name, label in found.splits["train"])
    assert found.classes == [str(number) for number in range(12)]


def test_split_folders_share_the_labels_of_train(tmp_path):
    write(
        tmp_path,
        dict.fromkeys(["Train/ant/1.png", "Train/bee/2.png", "validation/Bee/3.png", "test/4.png"], ""),
    )
    found = find(tmp_path)
    assert (found.splits["val"], found.unlabelled) == ([("validation/Bee/3.png", 1)], ["test/4.png"])
    write(tmp_path, {"validation/bees/5.png": ""})
    assert "no such class. Did you mean bee?" in refusal(find, tmp_path)


def test_a_class_may_be_called_train(tmp_path):
    assert find(write(tmp_path, {"train/1.png": "", "bus/1.png": ""})).classes == ["bus", "train"]


@pytest.mark.parametrize(
    "text",
    [
        "my cats/a 1.jpg 0\ndogs/b.jpg 2",
        "\ufeffmy cats\\a 1.jpg\t0\r\n\r\n  dogs\\b.jpg   2  \r\n",
        'path,label\n"my cats/a 1.jpg",0\n,\n# a remark\n/dogs/b.jpg;2\n',
    ],
)
def test_a_list_may_be_typed_in_many_ways(tmp_path, text):
    write(tmp_path, {"list.txt": text, "all/dogs/b.jpg": ""})
    found = find(tmp_path / "list.txt", tmp_path / "all")
    assert (found.splits, len(found.classes)) == ({"train": [("my cats/a 1.jpg", 0), ("dogs/b.jpg", 2)]}, 3)


def test_caffes_lists_have_a_folder_for_each_split(tmp_path):
    write(tmp_path, {"train.txt": "n1/a.jpg 0", "val.txt": "b.jpg 1", "train/n1/a.jpg": "", "val/b.jpg": ""})
    assert find(tmp_path).splits == {"train": [("train/n1/a.jpg", 0)], "val": [("val/b.jpg", 1)]}


@pytest.mark.parametrize(
    "line", ["b.jpg", "b.jpg cat", "b.jpg -1", "b.jpg 0.5", "b.jpg 100000", "b.jpg 0 1", "b\0"]
)
def test_a_bad_line_is_named(tmp_path, line):
    listed = write(tmp_path, {"list.txt": f"a.jpg 0\n{line}\n"}) / "list.txt"
    assert refusal(find, listed).startswith(f"{listed}, line 2: ")


@pytest.fixture
def mnist_files(tmp_path):
    for stem, count, opener, ending in (("train", 40, gzip.open, ".gz"), ("t10k", 6, open, "")):
        labels = (np.arange(count) % 2).astype(np.uint8)
        with opener(tmp_path / f"{stem}-images-idx3-ubyte{ending}", "wb") as file:
            file.write(struct.pack(">4I", 0x803, count, 4, 4) + np.repeat(labels * 200, 16).tobytes())
        with opener(tmp_path / f"{stem}-labels.idx1-ubyte{ending}", "wb") as file:
            file.write(struct.pack(">2I", 0x801, count) + labels.tobytes())
    return tmp_path


def test_idx_files_keep_their_test_set_and_stay_grey(mnist_files):
    idx.prepare(mnist_files, mnist_files / "out", Shares())
    found = about(mnist_files / "out")
    assert found["counts"] == {"train": 36, "val": 4, "test": 6}
    assert (found["size"], found["channels"], found["mean_bgr"]) == (4, 1, [100, 100, 100])
    assert set(records(mnist_files / "out/test.tfrecords", 16)) == {(0, bytes(16)), (1, bytes([200] * 16))}


@pytest.mark.parametrize(
    ("name", "edit", "message"),
    [
        ("train-images-idx3-ubyte.gz", lambda content: content[:-20], "cut short or damaged"),
        ("t10k-images-idx3-ubyte", lambda content: content[:-1], "cut short or damaged"),
        ("t10k-images-idx3-ubyte", gzip.compress, "end its name in .gz"),
        ("t10k-labels.idx1-ubyte", lambda _: struct.pack(">2IB", 0x801, 1, 0), "6 pictures"),
    ],
)
def test_a_bad_idx_file_is_named(mnist_files, name, edit, message):
    (mnist_files / name).write_bytes(edit((mnist_files / name).read_bytes()))
    said = refusal(idx.prepare, mnist_files, mnist_files / "out", Shares())
    assert name in said
    assert message in said
    assert not (mnist_files / "out").exists()
