import pytest

from tests.trainer.harness import run_script
from tfherd._data.records import write_images
from trainer._base.errors import CannotTrain
from trainer._data.records import RecordFile

# Lengths and labels on both sides of where their encoding grows by a byte.
EXAMPLES = [(0, b"\0"), (127, b"\1\0\0"), (128, bytes(range(128))), (20_000, bytes(range(256)) * 70)]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("records") / "train.tfrecords"
    write_images(path, EXAMPLES)
    return path


@pytest.fixture(scope="module")
def read_by_tensorflow(path):
    return run_script("read_records.py", path)


def test_tensorflows_own_reader_accepts_our_records(read_by_tensorflow):
    assert [(each["label"], bytes.fromhex(each["img_raw"])) for each in read_by_tensorflow] == EXAMPLES


def test_the_trainer_reads_the_same_records_in_any_order(path, read_by_tensorflow):
    records = RecordFile(path)
    assert len(records) == len(EXAMPLES)
    for index in (2, 0, 3, 1):
        assert records[index].hex() == read_by_tensorflow[index]["record"]


@pytest.mark.parametrize("content", [b"", b"short", b"Some text that is longer than a header"])
def test_other_files_are_refused(tmp_path, content):
    (tmp_path / "train.tfrecords").write_bytes(content)
    with pytest.raises(CannotTrain, match="not an uncompressed TFRecord file"):
        RecordFile(tmp_path / "train.tfrecords")
