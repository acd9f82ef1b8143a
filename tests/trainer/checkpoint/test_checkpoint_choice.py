"""Which of a real run's checkpoints the laptop takes a path to mean."""

import shutil

import pytest

from tests.tfherd.builders import refusal
from tfherd._results import checkpoint_choice


@pytest.fixture
def run_folder(sync_run, tmp_path):
    shutil.copytree(sync_run.model_dir, tmp_path / "a run/model")
    return tmp_path / "a run"


@pytest.mark.parametrize(
    ("given", "best", "found"),
    [
        ("", True, "model/best/model.ckpt-7"),
        ("model", True, "model/best/model.ckpt-7"),
        ("", False, "model/model.ckpt-7"),
        ("model/checkpoint", True, "model/model.ckpt-7"),
        ("model/model.ckpt-3", True, "model/model.ckpt-3"),
        ("model/model.ckpt-3.data-00000-of-00001", True, "model/model.ckpt-3"),
    ],
)
def test_a_folder_prefix_or_file_names_one_checkpoint(run_folder, given, best, found):
    checkpoint = checkpoint_choice.find(run_folder / given, "it", best)
    assert checkpoint.prefix == run_folder / found
    name = checkpoint.prefix.name
    assert checkpoint.files() == [f"{name}.data-00000-of-00001", f"{name}.index", "trainer.json"]


def test_a_folder_with_no_list_will_do_only_if_it_holds_one_checkpoint(run_folder):
    for listing in list(run_folder.rglob("checkpoint")):
        listing.unlink()
    assert checkpoint_choice.find(run_folder, "it").prefix.parent.name == "best"
    assert "it: there is no checkpoint" in refusal(checkpoint_choice.find, run_folder, "it", best=False)


def test_a_damaged_checkpoint_is_refused(run_folder):
    (run_folder / "model/model.ckpt-3.data-00000-of-00001").write_text("cut")
    assert "is damaged" in refusal(checkpoint_choice.find, run_folder / "model/model.ckpt-3", "it")


def test_a_scripts_checkpoint_takes_an_earlier_graph_and_only_the_text_files_that_it_names(tmp_path):
    files = {"m-1.meta": "graph of /old/words.txt", "m-2.index": "", "words.txt": "", "diary.txt": ""}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert checkpoint_choice.Checkpoint(tmp_path / "m-2").files(with_graph=True) == [
        "m-2.index",
        "m-1.meta",
        "words.txt",
    ]
