import os
import shutil
from pathlib import Path

import pytest

from tests.tfherd import local
from tests.tfherd.builders import read, write
from tfherd._transport import files, parcels
from tfherd._transport.link import Unreachable
from tfherd._transport.order import Order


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
        listed, order = parcels.listing(self.link, "runs/digits"), self.order
        stamps = {name: stamp for name, stamp in listed.items() if stamp and name.startswith("model/")}
        received = files.pull(
            self.link, order.source, stamps, order.target, order.waiting, lambda share: None
        )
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
    sent = {"a": "0123456789abc", "empty": "", "sub/données 1": "defghijklmn"}
    write(pull.there, sent)
    assert pull() == (24, sent)
    pull.settle()
    assert pull() == (0, sent)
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

    sent = {"a": "abcdefghijklmnopqrstuvwxyz", "b": "123"}
    write(pull.there, sent)
    pull.before_parcel(2, cut)
    with pytest.raises(Unreachable):
        pull()
    pull.before_parcel(-1, cut)
    assert pull() == (9, sent)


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
