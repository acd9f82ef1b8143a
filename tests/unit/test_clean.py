import json
import os
import shutil

import pytest

from launcher import work_folder
from tests.unit import local
from tests.unit.builders import read, write
from tfherd.transport.link import script

OURS, STAGED, FROZEN, OLD = (f"tf1.14-{digit * 16}" for digit in "12ab")
FILES = {
    **{f"layers/{layer}/bin/python": "" for layer in (OURS, STAGED, FROZEN, OLD)},
    "layers/my own/file": "",
    "layers/conv-of-the-first-net/file": "",
    "runs/digits/hosts/a/frozen/plan.json": json.dumps([OURS, FROZEN]),
    "runs/digits/model/weights": "1" * 8192,
    "incoming/a/digits/code/half": "",
    "runs/digits2/hosts/b/staged/plan.json": json.dumps([STAGED]),
    "runs/digits2/hosts/b/frozen/plan.json": json.dumps([FROZEN]),
    "incoming/a/digits2/code/half": "",
}


@pytest.fixture
def home(tmp_path):
    return tmp_path / "it's a [big] home"


def clean(home, pretend="", runtimes=""):
    lines = local.link(home).run(script("clean.sh"), pretend=pretend, runtimes=runtimes).splitlines()
    return {name: int(kibibytes) for kibibytes, name in map(str.split, lines)}


def strays(home):
    return sorted(local.link(home).run(script("strays.sh")).splitlines())


def without(*parts):
    return {name: text for name, text in FILES.items() if not set(parts) & set(name.split("/"))}


def test_only_this_run_is_removed_and_only_once(home):
    assert list(clean(write(home, FILES))) == ["runs/digits"]
    assert read(home) == without("digits")
    assert clean(home) == {}


def test_only_layers_of_ours_that_no_other_run_names_are_removed(home):
    assert list(clean(write(home, FILES), runtimes="yes")) == [
        "runs/digits",
        f"layers/{OURS}",
        f"layers/{OLD}",
    ]
    assert read(home) == without("digits", OURS, OLD)


def test_pretending_tells_the_same_and_removes_nothing(home):
    told = clean(write(home, FILES), pretend="yes", runtimes="yes")
    assert read(home) == FILES
    assert told == clean(home, runtimes="yes")
    assert told["runs/digits"] >= 8


def test_links_out_of_the_run_are_not_followed(home, tmp_path):
    data = write(tmp_path / "data", {"precious": "1"})
    (write(home, FILES) / "runs/digits/link").symlink_to(data)
    assert list(clean(home)) == ["runs/digits"]
    assert read(data) == {"precious": "1"}


def test_a_host_with_no_home_is_left_without_one(home):
    assert (clean(home, runtimes="yes"), strays(home)) == ({}, [])
    assert not home.exists()


@pytest.fixture
def work(home):
    code = write(home / "runs/digits/code/v2", {"train.py": "", "sub dir/[a].py": "", "scores.csv": ""})
    folder = write(home / "runs/digits/work", {})
    work_folder.fill(folder, code)
    for path in folder.rglob("*"):
        os.utime(path, (100, 100))
    return folder


def test_files_that_a_script_added_or_wrote_over_are_strays(home, work):
    write(work, {"out dir/best.h5": "1", "scores.csv": "0.9", "__pycache__/train.pyc": ""})
    assert strays(home) == ["out dir/best.h5", "scores.csv"]


def test_code_is_no_stray_when_another_version_has_been_shipped(home, work):
    write(home / "runs/digits/code/v1", {"other.py": ""})
    assert strays(home) == []


def test_only_the_first_few_strays_are_told(home, work):
    write(work, {str(number): "" for number in range(50)})
    assert len(strays(home)) == 4


def test_strays_of_a_run_that_was_moved_aside_count_too(home, work):
    write(work, {"best.h5": "1"})
    work.rename(write(home / "runs/digits/earlier/one", {}) / "work")
    shutil.rmtree(home / "runs/digits/code")
    assert strays(home) == ["../earlier/one/work/best.h5"]


def test_another_workers_model_folder_holds_strays_but_for_tensorflows_own_files(home, work):
    usual = ["events.out.tfevents.1.b", "graph.pbtxt", "checkpoint", "a.index", "a.data-00000-of-00001"]
    model = write(home / "runs/digits/model", dict.fromkeys([*usual, "out/answers.csv"], ""))
    (work / "sub dir/[a].py").rename(model / "[a].py")  # as writes_to does with shipped files
    assert strays(home) == ["../model/out/answers.csv"]
    write(home, {"runs/digits/run.json": "{}"})
    assert strays(home) == []
