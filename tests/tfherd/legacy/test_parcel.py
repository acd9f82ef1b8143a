import errno
import hashlib
import os
import shutil
from pathlib import Path

from launcher import parcel
from tests.tfherd.builders import read, write


def wanted(text, executable=False):
    return hashlib.sha256(text.encode()).hexdigest(), executable


def surveyed(source, names, unfinished=(), only="*"):
    return sorted(parcel.survey(source, names, list(unfinished), only))


def test_only_files_with_the_same_content_and_mode_are_taken_from_earlier_versions(tmp_path):
    first = write(tmp_path / "v1", {"sub/same": "old", "edited": "1", "mode": "1"})
    second = write(tmp_path / "v2", {"sub/same": "1"})
    files = {"sub/same": wanted("1"), "edited": wanted("2"), "mode": wanted("1", True), "new": wanted("1")}
    target = tmp_path / "v3"
    assert parcel.adopt(target, ["sub/", "empty/"], files, [first, second]) == ["edited", "mode", "new"]
    assert read(target) == {"sub/same": "1"}
    assert (target / "empty").is_dir()


def test_without_hard_links_files_are_asked_for_again(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "no hard links")

    monkeypatch.setattr(os, "link", refuse)
    earlier = write(tmp_path / "v1", {"a": "1"})
    assert parcel.adopt(write(tmp_path / "v2", {}), [], {"a": wanted("1")}, [earlier]) == ["a"]


def test_a_comparison_names_what_was_added_changed_and_removed(tmp_path):
    write(tmp_path, {"same": "1", "sub/edited": "1", "mode": "1", "gone": "1"})
    files = {"same": wanted("1"), "sub/edited": wanted("2"), "mode": wanted("1", True), "new": wanted("1")}
    expected = {"sub/edited": "changed", "mode": "changed", "new": "added", "gone": "removed"}
    assert parcel.compare(files, [tmp_path]) == expected


def test_only_what_was_asked_for_is_surveyed(tmp_path):
    write(tmp_path, dict.fromkeys(["model/a", "model/train/x.tfevents.1", "run.json", "unasked"], ""))
    names = ["model", "run.json", "absent"]
    assert surveyed(tmp_path, names) == ["model/a", "model/train/x.tfevents.1", "run.json"]
    assert surveyed(tmp_path, names, only="*tfevents*") == ["model/train/x.tfevents.1"]


def test_unfinished_files_and_links_stay_behind(tmp_path):
    names = [
        "model/a",
        "model/a.tempstate1",
        "model/a_temp_1/part",
        "model/checkpoint",
        "model/best/checkpoint",
    ]
    write(tmp_path, dict.fromkeys(names, ""))
    (tmp_path / "model/link").symlink_to("a")
    unfinished = ["*.tempstate*", "*_temp_?", "/model/checkpoint"]
    assert surveyed(tmp_path, ["model"], unfinished) == ["model/a", "model/best/checkpoint"]


def test_a_folder_that_vanishes_during_the_survey_is_passed_over(tmp_path, monkeypatch):
    write(tmp_path, {"model/a": "", "model/saving/part": ""})
    scandir = os.scandir

    def vanish_first(folder):
        if isinstance(folder, str | Path) and Path(folder).name == "saving":
            shutil.rmtree(folder)
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", vanish_first)
    assert surveyed(tmp_path, ["model"]) == ["model/a"]
