import pytest

from _tfherd_shared.records import START_MARKER
from tests.tfherd.builders import read, write
from tfherd._results.folder import Results


@pytest.fixture
def results(tmp_path):
    return Results(tmp_path, "digits")


def test_the_same_run_keeps_its_folder(results):
    assert results.claim("one") is None
    write(results.folder, {"model/a": "weights"})
    assert results.claim("one") is None
    assert read(results.folder)["model/a"] == "weights"


def test_another_runs_results_are_moved_aside_and_never_merged_or_replaced(results):
    moved = []
    for count, run_id in enumerate(["one", "two", "one", "two"]):
        moved.append(results.claim(run_id))
        assert list(read(results.folder)) == [".id"]
        write(results.folder, {"model/a": str(count)})
    kept = {folder.name: read(folder)["model/a"] for folder in moved[1:]}
    assert kept == {"digits.one": "0", "digits.two": "1", "digits.one-2": "2"}


@pytest.mark.parametrize("id_file", [{}, {".id": "../elsewhere"}])
def test_a_folder_of_unknown_origin_is_moved_aside(results, tmp_path, id_file):
    write(results.folder, {"notes": "mine", **id_file})
    assert results.claim("one") == tmp_path / "digits.earlier"
    assert read(tmp_path / "digits.earlier")["notes"] == "mine"


def test_last_words_are_from_the_last_attempt(results):
    assert results.last_words("ps-0", 5) == ""
    log = f"{START_MARKER} ps-0, Monday\nold\n{START_MARKER} ps-0, Tuesday\none\n\ntwo\n"
    write(results.folder, {"logs/ps-0.log": log})
    assert (results.last_words("ps-0", 5), results.last_words("ps-0", 1)) == ("one\ntwo", "two")


@pytest.mark.parametrize(
    ("stamp", "edit", "expected"),
    [
        ("same", {}, True),
        ("same", {"logs/of-another-host.log": "more"}, True),
        ("other", {}, False),
        ("", {}, False),
        ("same", {"model/best/a": "edited on the laptop"}, False),
        ("same", {"logs/ps-0.log": ""}, False),
    ],
)
def test_a_host_is_mirrored_until_either_side_changes(results, stamp, edit, expected):
    names = ["model", "logs/ps-0.log"]
    write(results.folder, {"model/best/a": "weights", "logs/ps-0.log": "words"})
    assert not results.mirrors("a", "same", names)
    results.note_mirroring("a", "same", names)
    write(results.folder, edit)
    assert results.mirrors("a", stamp, names) == expected
