import errno
import hashlib
import os
import shutil
from pathlib import Path

import pytest

from launcher._standalone import parcel
from tests.tfherd import local
from tests.tfherd.builders import read, write
from tfherd._transport import parcels
from tfherd._transport.link import Unreachable
from tfherd._transport.order import Order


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


class Pull:
    """A host's model folder and the laptop's, with parcels of 10 bytes."""

    def __init__(self, root):
        self.home = root / "it's a home"
        self.there = write(self.home / "runs/digits/model", {})
        self.connection = local.LocalConnection()
        self.link = local.link(self.home, self.connection)
        self.order = Order("runs/digits", ["model"], [], "*", root / "here", write(root / "waiting", {}))

    def __call__(self):
        """The bytes that travelled, and the files that wait."""
        self.connection.fetched.clear()
        received = parcels.pull(self.link, self.order, lambda share: None)
        assert received == sum(self.connection.fetched)
        return received, read(self.order.waiting / "model")

    def settle(self):
        shutil.copytree(self.order.waiting, self.order.target, dirs_exist_ok=True)

    def before_parcel(self, number, action):
        self.connection.before_fetch = lambda: len(self.connection.fetched) == number and action()


@pytest.fixture
def pull(tmp_path, monkeypatch):
    monkeypatch.setattr(parcels, "_PARCEL_BYTES", 10)
    return Pull(tmp_path)


def test_files_arrive_across_parcels_and_only_once(pull):
    files = {"a": "0123456789abc", "empty": "", "sub/données 1": "defghijklmn"}
    write(pull.there, files)
    assert pull() == (24, files)
    pull.settle()
    assert pull() == (0, {})
    assert read(pull.home / "runs/digits/parcels") == {}


@pytest.mark.parametrize(("now", "moved"), [("first more", 5), ("FIRST more", 10), ("fir", 3), ("first", 0)])
def test_only_a_file_that_begins_as_before_goes_on_from_the_laptops_copy(pull, now, moved):
    os.utime(write(pull.there, {"log": "first"}) / "log", (1, 1))
    pull()
    pull.settle()
    write(pull.there, {"log": now})
    assert pull() == (moved, {"log": now})


def test_a_cut_transfer_resumes(pull):
    def cut():
        raise ConnectionError("Broken pipe")

    files = {"a": "abcdefghijklmnopqrstuvwxyz", "b": "123"}
    write(pull.there, files)
    pull.before_parcel(2, cut)
    with pytest.raises(Unreachable):
        pull()
    pull.before_parcel(-1, cut)
    assert pull() == (9, files)


@pytest.mark.parametrize("change", [Path.unlink, lambda path: path.write_text("x" * 12)])
def test_a_file_that_vanishes_or_shrinks_on_the_way_leaves_nothing(pull, change):
    write(pull.there, {"a": "x" * 25, "b": "kept"})
    pull.before_parcel(0, lambda: change(pull.there / "a"))
    assert pull()[1] == {"b": "kept"}


def test_what_waits_of_a_file_that_the_host_has_deleted_is_dropped(pull):
    write(pull.order.waiting, {"model/old": "half"})
    assert pull() == (0, {})


def test_a_file_is_in_flux_while_it_is_open_for_writing_or_once_it_has_changed(pull):
    write(pull.there, dict.fromkeys(["quiet", "read", "written", "changed", "gone"], "1"))
    stamps = {path.name: (1, path.stat().st_mtime_ns) for path in pull.there.iterdir()}
    write(pull.there, {"changed": "12"})
    (pull.there / "gone").unlink()
    with (pull.there / "read").open(), (pull.there / "written").open("a"):
        found = parcels.in_flux(pull.link, "runs/digits/model", stamps)
    assert sorted(found) == ["changed", "gone", "written"]
