"""From the first step to the last, in both modes."""

import json
import re

import pytest

from tests.trainer.harness import CHIEF, Run


@pytest.fixture(params=["sync_run", "async_run"])
def run(request) -> Run:
    return request.getfixturevalue(request.param)


def test_every_task_exits_0(run):
    assert run.exit_codes() == dict.fromkeys(run.tasks, 0)


def test_a_run_of_one_step_with_three_ps_ends(new_run):
    run = new_run(ps=3, workers=2, issync=False, max_steps=1).complete()
    assert run.progress()["global_step"] == 1


def test_a_chief_ends_though_its_ps_is_long_gone(new_run):
    run = new_run(ps=1, net="tests.scripts.late_chief:linear", max_steps=1).complete()
    assert run.exit_codes() == {"ps-0": 0, CHIEF: 0}


def test_curves_start_at_step_1_though_a_worker_is_late(run):
    assert "loss" not in (run.folder / "before-the-last-worker.log").read_text()
    assert run.results.steps("training")[0] == 1


def test_last_checkpoint_validation_and_event_are_at_the_final_step(run):
    results, progress = run.results, run.progress()
    final = results.global_step
    assert results.checkpoint == f"model.ckpt-{final}"
    assert results.steps("training")[-1] == results.steps("validation")[-1] == final
    assert progress["global_step"] == progress["validated_step"] == final
    assert progress["metrics"]["val_loss"] == pytest.approx(results.events["validation"]["loss"][-1][1])
    run.assert_a_sweep_sees_its_scores()


def test_sync_logs_saves_validates_and_ends_by_the_global_step(sync_run):
    assert sync_run.results.global_step == 7
    assert sync_run.results.steps("training") == [1, 2, 4, 6, 7]
    assert sync_run.results.steps("validation") == [4, 7]
    saved = {path.stem for path in sync_run.model_dir.glob("*.index")}
    assert saved == {"model.ckpt-3", "model.ckpt-6", "model.ckpt-7"}


def test_async_ends_less_than_a_step_per_worker_past_max_steps(async_run):
    assert async_run.results.global_step in (200, 201)


def test_async_workers_all_train_and_the_net_learns(async_run):
    assert [position > 0 for position in async_run.results.positions] == [True, True]
    assert async_run.progress()["metrics"]["val_accuracy"] == 1


def test_only_the_newest_five_checkpoints_are_kept(async_run):
    for ending in ("index", "meta", "data-*"):
        assert len(list(async_run.model_dir.glob(f"model.ckpt-*.{ending}"))) == 5


def test_only_the_chief_writes_files(run):
    assert {task for task in run.tasks if any((run.folder / task).iterdir())} == {CHIEF}


def test_tensorboard_finds_two_runs_named_train_and_validation(run):
    folders = {file.parent.relative_to(run.model_dir) for file in run.model_dir.rglob("*tfevents*")}
    assert set(map(str, folders)) == {"train", "validation"}


def test_every_worker_and_no_ps_writes_its_pace(run):
    paces = {task: run.pace_file(task).read_text() for task in run.tasks if run.pace_file(task).exists()}
    assert list(paces) == [task for task in run.tasks if task.startswith("worker")]
    for text in paces.values():
        assert re.fullmatch(r"\d+\.\d+\n", text)
        assert float(text) > 0


def test_the_other_workers_log_their_batches_and_speed(run):
    assert re.search(r"batch 1: \d+ examples/s", run.log("worker-1"))
    assert run.log("worker-1").count("examples/s") < int(re.findall(r"after (\d+)", run.log("worker-1"))[0])


def test_the_checkpoint_of_two_ps_is_whole_and_opens_from_another_folder(new_run, sync_run):
    assert "/" not in (sync_run.model_dir / "checkpoint").read_text()
    moved = new_run(after=sync_run).results
    assert {name: list(value.shape) for name, value in moved.weights.items()} == {
        "mnist_cnn/conv1/kernel": [5, 5, 1, 32],
        "mnist_cnn/conv1/bias": [32],
        "mnist_cnn/conv2/kernel": [5, 5, 32, 64],
        "mnist_cnn/conv2/bias": [64],
        "mnist_cnn/dense/kernel": [2 * 2 * 64, 1024],
        "mnist_cnn/dense/bias": [1024],
        "mnist_cnn/logits/kernel": [1024, 3],
        "mnist_cnn/logits/bias": [3],
    }


def test_the_model_folder_says_what_its_checkpoints_hold(sync_run):
    assert json.loads((sync_run.model_dir / "trainer.json").read_text()) == {
        "format": 1,
        "kind": "classifier",
        "net": "mnist_cnn",
        "classes": ["a", "b", "c"],
        "size": 8,
        "channels": 1,
        "mean_bgr": [128, 128, 128],
        "crop_size": 0,
        "val_examples": 23,
        "optimizer": "momentum",
    }


def test_logs_hold_only_the_trainers_own_lines(run):
    own_line = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d \w")  # TensorFlow's have fractions of seconds
    for task in run.tasks:
        lines = run.log(task).splitlines()
        assert lines
        assert [line for line in lines if not own_line.match(line)] == []
