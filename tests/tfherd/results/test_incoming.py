"""tests/trainer/checkpoint/test_fetched_checkpoints.py has the cases that need real checkpoints."""

import pytest

from tests.tfherd.builders import read, write
from tfherd._results.checkpoint_files import usable_list
from tfherd._results.incoming import Incoming


def listing(*paths):
    lines = [f'model_checkpoint_path: "{paths[-1]}"', *(f'all_model_checkpoint_paths: "{p}"' for p in paths)]
    return "\n".join(lines) + "\n"


def incoming(root, files):
    return Incoming(write(root / "waiting", files), root / "home")


def test_other_programs_files_with_a_checkpoints_names_are_ordinary(tmp_path):
    files = {
        "words.index": "1",
        "words.meta": "2",
        "empty.index": "",
        "checkpoint": "3",
        "a/checkpoint/b": "4",
    }
    found = incoming(tmp_path, files)
    assert found.unverifiable().keys() == files.keys()
    assert found.settle().broken == []
    assert read(tmp_path / "home") == files
    assert not (tmp_path / "waiting").exists()


def test_a_file_that_is_still_being_written_waits_and_the_earlier_one_stays(tmp_path):
    write(tmp_path / "home", {"best.h5": "good"})
    assert incoming(tmp_path, {"best.h5": "ha", "other": ""}).settle(["best.h5"]).placed == ["other"]
    assert read(tmp_path) == {"home/best.h5": "good", "home/other": "", "waiting/best.h5": "ha"}


def test_only_files_that_are_of_use_at_any_length_need_no_word_from_the_host(tmp_path):
    names = ["a.log", "a.log.1", "events.out.tfevents.1.a", "tfevents/best.h5"]
    assert list(incoming(tmp_path, dict.fromkeys(names, "")).unverifiable()) == ["tfevents/best.h5"]


@pytest.mark.parametrize("name", ["logs/worker-0.log", "model/events.out.tfevents.1.a"])
def test_a_reader_that_has_a_growing_file_open_sees_what_is_new(tmp_path, name):
    path = write(tmp_path / "home", {name: "one\n"}) / name
    found = incoming(tmp_path, {name: "one\ntwo\n"})
    modified = (tmp_path / "waiting" / name).stat().st_mtime_ns
    with path.open() as reader:
        reader.read()
        found.settle()
        assert reader.read() == "two\n"
    assert path.stat().st_mtime_ns == modified


@pytest.mark.parametrize("now", ["", "on", "another\n"])
def test_a_log_that_began_anew_is_replaced(tmp_path, now):
    write(tmp_path / "home", {"a.log": "one\n"})
    incoming(tmp_path, {"a.log": now}).settle()
    assert read(tmp_path) == {"home/a.log": now}


@pytest.mark.parametrize(
    ("text", "usable"),
    [
        (listing("/on/host/a-1", "/on/host/gone", "/on/host/a-2"), listing("a-1", "a-2")),
        (listing("a-1", "a-2", "not-yet"), listing("a-1", "a-2")),
        (listing("/on/host/a-1", "a-2", "../model/a-1"), listing("a-2", "a-1")),
        (listing("/on/host/best/b"), listing("best/b")),
        (listing(r"/h/mod\303\250le"), listing(r"mod\303\250le")),
        (listing("/h/modèle"), listing("modèle")),
        (listing("a-1") + "all_model_checkpoint_timestamps: 1.7e+09\n", listing("a-1")),
        ('model_checkpoint_path: "a-1"\r\n# chosen by hand', listing("a-1")),
        (listing(r"bad\x", "a-1", "x" * 300), listing("a-1")),
    ],
)
def test_the_list_becomes_relative_and_names_only_what_is_here(tmp_path, text, usable):
    write(tmp_path / "home", {f"{name}.index": "" for name in ("a-1", "a-2", "best/b", "modèle")})
    assert incoming(tmp_path, {"checkpoint": text}).settle().placed == ["checkpoint"]
    assert (tmp_path / "home/checkpoint").read_text() == usable
    assert incoming(tmp_path, {"checkpoint": text}).settle().placed == []


@pytest.mark.parametrize("text", ["", "model_check", listing("absent"), listing("a-1", "a-2")[:-3]])
def test_the_list_is_kept_when_the_new_one_is_unusable_or_half_written(tmp_path, text):
    files = {"a-1.index": "", "a-2.index": "", "checkpoint": listing("a-1")}
    write(tmp_path / "home", files)
    assert incoming(tmp_path, {"checkpoint": text}).settle().placed == []
    assert read(tmp_path / "home") == files


def test_the_list_never_leads_out_of_its_folder():
    text = listing("/a", "../b", "c/../../d").encode()
    assert usable_list(text, lambda name: True) == listing("a", "b", "d").encode()


def test_nothing_is_written_through_a_link_and_no_link_leads_outside(tmp_path):
    (tmp_path / "outside").mkdir()
    (tmp_path / "home/model").mkdir(parents=True)
    (tmp_path / "home/model/old").symlink_to("../../outside")
    waiting = write(tmp_path / "waiting", {"model/old/file": "1"})
    links = {"up": "..", "absolute": "/etc", "far": "../..", "chained": "up/..", "near": "old/file"}
    for name, target in links.items():
        (waiting / "model" / name).symlink_to(target)
    assert Incoming(waiting, tmp_path / "home").settle().placed == [
        "model/near",
        "model/old/file",
        "model/up",
    ]
    assert list((tmp_path / "outside").iterdir()) == []
