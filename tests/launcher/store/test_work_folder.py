import fcntl
import os
import shutil

import pytest

from launcher._store import work_folder
from tests.tfherd.builders import read, write


@pytest.fixture
def work(tmp_path):
    return write(tmp_path / "work", {})


def fill(work, version, files):
    work_folder.fill(work, version and write(work.parent / version, files))
    return {name: text for name, text in read(work).items() if name != ".tfherd-code.json"}


def test_new_code_replaces_the_old_and_what_the_script_wrote_stays(work):
    fill(work, "v1", {"a.py": "1", "gone/b.py": "1", "out/c.py": "1"})
    write(work, {"out/result": "mine"})
    assert fill(work, "v2", {"a.py": "2"}) == {"a.py": "2", "out/result": "mine"}
    assert not (work / "gone").exists()


def test_the_same_version_leaves_the_scripts_edits_alone_and_they_never_reach_the_shipped_code(work):
    fill(work, "v1", {"config": "shipped"})
    write(work, {"config": "edited"})
    assert fill(work, "v1", {}) == {"config": "edited"}
    assert read(work.parent / "v1") == {"config": "shipped"}


def test_a_job_that_drops_its_code_keeps_none(work):
    fill(work, "v1", {"a.py": "1"})
    assert fill(work, None, {}) == {}


def test_scripts_stay_executable(work):
    (write(work.parent / "v1", {"run.sh": ""}) / "run.sh").chmod(0o700)
    fill(work, "v1", {})
    assert os.access(work / "run.sh", os.X_OK)


@pytest.mark.parametrize(
    ("own", "shipped", "aside"),
    [("x", "x", "x.earlier"), ("x", "x/a", "x.earlier"), ("x/a", "x", "x.earlier/a")],
)
def test_what_the_script_wrote_under_a_name_that_the_code_now_has_is_moved_aside(work, own, shipped, aside):
    write(work, {own: "mine"})
    assert fill(work, "v1", {shipped: "code"}) == {shipped: "code", aside: "mine"}


def test_nothing_is_deleted_or_written_through_a_link_that_the_script_made(work, tmp_path):
    elsewhere = write(tmp_path / "elsewhere", {"README": "precious"})
    fill(work, "v1", {"data/README": "1"})
    shutil.rmtree(work / "data")
    (work / "data").symlink_to(elsewhere)
    assert fill(work, "v2", {"data/README": "2"}) == {"data/README": "2"}
    assert read(elsewhere) == {"README": "precious"}


def test_a_copy_that_was_cut_short_is_made_again(work, monkeypatch):
    def run_out_of_space(target, *_):
        os.write(target, b"ha")
        raise OSError("disk full")

    with monkeypatch.context() as patch:
        patch.setattr(fcntl, "ioctl", run_out_of_space)
        patch.setattr(os, "sendfile", run_out_of_space)
        with pytest.raises(OSError, match="disk full"):
            fill(work, "v1", {"a.py": "half"})
    assert fill(work, "v1", {}) == {"a.py": "half"}
