import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.tfherd.builders import read, write
from tfherd._base import events
from tfherd._base.cache import cached


def test_an_entry_appears_only_when_it_is_whole(cache):
    def build(folder):
        write(folder, {"a": "1"})
        assert not (cache / "layers/x").exists()

    assert cached("layers/x", build) == cache / "layers/x"
    assert read(cache / "layers/x") == {"a": "1"}


def test_an_interrupted_build_leaves_nothing(cache):
    def build(folder):
        write(folder, {"half": ""})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("x", build)
    assert set(os.listdir(cache)) <= {"x.lock"}


def test_what_a_killed_build_left_is_not_part_of_the_next(cache):
    write(cache, {"x.partial/half": ""})
    assert read(cached("x", lambda folder: write(folder, {"a": "1"}))) == {"a": "1"}


def test_callers_at_the_same_time_build_once():
    builds, together = [], threading.Barrier(4)

    def build(folder):
        builds.append(write(folder, {str(count): "" for count in range(50)}))

    def ask(_):
        together.wait()
        return len(read(cached("x", build)))

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(4))) == [50] * 4
    assert len(builds) == 1


@pytest.mark.parametrize(
    ("change", "builds"),
    [(os.unlink, 2), (lambda path: path.write_text("other"), 2), (lambda path: os.utime(path, (1, 1)), 1)],
    ids=["lost", "changed", "touched"],
)
def test_an_entry_is_built_again_only_if_a_file_is_lost_or_changed(change, builds):
    built, said = [], []

    def ask():
        return cached("x", lambda folder: built.append(write(folder, {"sub/a": "1"})))

    change(ask() / "sub/a")
    with events.listening(said.append):
        assert read(ask()) == {"sub/a": "1"}
    assert (len(built), ["sub/a" in event.text for event in said]) == (builds, [True] * (builds - 1))
